# Turns a --help text, or the lines of packaging/manual/settings, into man page source.
# `show` is "flags", "command" (usage, prose and flags) or "settings"; `omit` matches flags to leave out.

function roff(text) {
    gsub(/\\/, "&e", text)
    gsub(/-/, "\\-", text)
    return text ~ /^[.']/ ? "\\&" text : text
}

function sentence(text) {
    return roff(toupper(substr(text, 1, 1)) substr(text, 2)) (text ~ /\.$/ ? "" : ".")
}

show == "settings" {
    split($0, field, "\t")
    print ".TP\n\\fB" field[1] "\\fR = \\fI" roff(field[2]) "\\fR\n" sentence(field[3])
    print field[4] == "" ? "Empty by default." : "Default: \\fB" roff(field[4]) "\\fR."
    sub(/ $/, "", field[5])
    gsub(/ /, ", ", field[5])
    if (field[5] != "")
        print "Also in sections: " field[5] "."
    next
}

# A value is one space after its flag; the help is padded further out.
match($0, /^ +(-[A-Za-z], )?--[^ ]+/) {
    names = substr($0, 1, RLENGTH)
    rest = substr($0, RLENGTH + 1)
    value = match(rest, /^ [^ ]+/) ? " \\fI" roff(substr(rest, 2, RLENGTH - 1)) "\\fR" : ""
    sub(/^( [^ ]+)? */, "", rest)
    sub(/^ */, "", names)
    if (omit == "" || names !~ omit)
        print ".TP\n\\fB" roff(names) "\\fR" value "\n" sentence(rest)
    in_list = 1
    next
}

show == "command" && NF {
    if (sub(/^[Uu]sage: /, "") || sub(/^ +pulsard/, "pulsard")) {
        sub(/ \[--state-dir DIR\] \[--config FILE\]/, "")
        sub(/ *$/, "")
        print "\\fB" roff($0) "\\fR\n.br"
    } else {
        print (in_list ? ".PP\n" : "") roff($0)
        in_list = 0
    }
}
