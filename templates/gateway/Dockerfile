# From the top of a checkout: docker build -f templates/gateway/Dockerfile -t ssh-mcp .
# BASE may be any Debian image with Node 20 or later, and npm.
ARG BASE=node:22-slim

FROM $BASE AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts
COPY runtime runtime
COPY provision provision
COPY checks checks
COPY templates/dashboard templates/dashboard
RUN npm run build

FROM $BASE
COPY --from=build /build/dist/runtime/ssh-mcp.cjs /usr/local/lib/ssh-mcp.cjs
RUN ln -s /usr/local/lib/ssh-mcp.cjs /usr/local/bin/ssh-mcp && install -d -m 700 -o 1000 -g 1000 /data
ENV HOST=0.0.0.0 PORT=8080 HOST_KEY_STORE_PATH=/data/host_keys.json
USER 1000:1000
VOLUME /data
EXPOSE 8080
HEALTHCHECK CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/readyz`).then((r) => process.exit(r.ok ? 0 : 1))"]
CMD ["ssh-mcp"]
