-- By default every role may create temporary tables, and before PostgreSQL 15 ordinary ones too.
REVOKE TEMPORARY ON DATABASE {{database}} FROM PUBLIC;
REVOKE CREATE ON SCHEMA public FROM PUBLIC;
