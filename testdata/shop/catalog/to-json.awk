BEGIN { FS = ","; printf "[" }
NR > 1 { printf "%s{\"name\": \"%s\", \"cents\": %d}", (NR > 2 ? ", " : ""), $1, $2 }
END { print "]" }
