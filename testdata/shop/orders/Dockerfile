ARG BASE=busybox
FROM ${BASE}
COPY www /www
CMD ["httpd", "-f", "-v", "-p", "8000", "-h", "/www"]
