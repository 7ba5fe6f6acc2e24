ARG BASE=busybox
FROM ${BASE}
WORKDIR /src
COPY . .
RUN sh render.sh
CMD ["httpd", "-f", "-v", "-p", "8000", "-h", "/www"]
