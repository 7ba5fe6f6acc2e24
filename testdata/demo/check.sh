if ! grep -q '[^[:space:]]' page.txt; then
  echo "greeting.txt:1: error: the greeting is empty"
  exit 1
fi
printf '\033[32mok\033[0m: the page has a greeting\n'
