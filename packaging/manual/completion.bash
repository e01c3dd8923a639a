# shellcheck shell=bash
# Bash completion for pulsard and pulsard-search. It reads the commands and flags from their --help.

_pulsard() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 word command='' help value words=''
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $current == = ]] && current=''

    help=$("$program" --help 2>/dev/null)
    local commands
    commands=$(sed -n 's/^  \([a-z][a-z-]*\)  *[^ ].*/\1/p' <<<"$help")
    local before=''
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $before != @(--state-dir|--config|=) && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then
            command=$word
            help=$("$program" "$command" --help 2>/dev/null)
            break
        fi
        before=$word
    done

    value=$(awk -v flag="$previous" 'match($0, /^ +(-[A-Za-z], )?--[^ ]+ [^ ]+/) {
        count = split(substr($0, 1, RLENGTH), part, /,? +/)
        if (part[2] == flag || part[count - 1] == flag) print part[count] }' <<<"$help")
    if [[ -n $value ]]; then
        # Capitals stand for something that only the user knows, such as a file.
        words=$(tr '|' '\n' <<<"$value" | grep -v '[[:upper:]]')
    elif [[ $current == -* ]]; then
        words=$(sed -n 's/^ *\(-[A-Za-z], \)\{0,1\}\(--[^ ]*\) .*/\2/p' <<<"$help")
    elif [[ -z $command ]]; then
        words=$commands
    elif [[ $command == set && $previous == set ]]; then
        words='@setting_names@'
    else
        words=$(head -n 1 <<<"$help" | grep -Eo '[a-z-]+(\|[a-z-]+)+' | tr '|' '\n')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _pulsard pulsard pulsard-search
