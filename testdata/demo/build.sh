tr '[:lower:]' '[:upper:]' <greeting.txt >page.txt
echo "Built page.txt from greeting.txt"
