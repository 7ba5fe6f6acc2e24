echo "Now serving: $(cat page.txt)"
echo "Edit $PWD/greeting.txt to change it, or press r on 'surprise'."
while sleep 15; do echo "Still serving: $(cat page.txt)"; done
