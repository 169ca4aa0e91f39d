# Reports using-declarations that nothing after them in their file names. clang-tidy's check sees
# only a unit's main file, which in a unity build holds no code.

/^using [A-Za-z0-9_:]+;$/ {
  name = $0
  gsub(/.*:|;/, "", name)
  if (name !~ /^operator/) unused[FILENAME, name] = FNR
  next
}

{
  sub(/\/\/ .*/, "")
  gsub(/::[A-Za-z0-9_]+/, "")
  for (i = split($0, words, /[^A-Za-z0-9_]+/); i > 0; i--) delete unused[FILENAME, words[i]]
}

END {
  for (key in unused) {
    split(key, parts, SUBSEP)
    print parts[1] ":" unused[key] ": the using-declaration of " parts[2] " is unused"
    found = 1
  }
  exit found
}
