# From the top of a checkout: docker build -f templates/gateway/Dockerfile -t ssh-mcp .
FROM node:22-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts
COPY runtime runtime
COPY provision provision
RUN npm run build

FROM node:22-slim
COPY --from=build /build/dist/runtime/ssh-mcp.cjs /usr/local/lib/ssh-mcp.cjs
RUN ln -s /usr/local/lib/ssh-mcp.cjs /usr/local/bin/ssh-mcp && install -d -m 700 -o 1000 -g 1000 /data
ENV HOST=0.0.0.0 PORT=8080 HOST_KEY_STORE_PATH=/data/host_keys.json
USER 1000:1000
VOLUME /data
EXPOSE 8080
HEALTHCHECK CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/readyz`).then((r) => process.exit(r.ok ? 0 : 1))"]
CMD ["ssh-mcp"]
