# Wraps each page in the layout.
set -e
mkdir -p /www
for page in pages/*.html; do
  sed "/<main>/r $page" layout.html > "/www/${page#pages/}"
done
