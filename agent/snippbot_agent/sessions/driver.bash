# Fed to a session's bash before its first cell. It must work from bash 3.2 on.
# Between cells, stdin brings the agent's requests and stdout takes the answers.
set +o history
unset HISTFILE TMOUT MAILCHECK PROMPT_COMMAND
PS1= PS2=
__snb_id=$SNIPPBOT_SESSION_ID __snb_errexit= __snb_xtrace= __snb_status= __snb_secrets=() __snb_background=

# The arguments name the variables that only this cell may see.
__snb_begin() {
    __snb_secrets=("$@") __snb_status=
    builtin echo "$__snb_id started"
    if [[ $__snb_errexit ]]; then builtin set -e; fi
    __snb_errexit=
}

# `set -x` is off between cells, or it would print the next one's variables and secrets as they are set.
__snb_trace() {
    if [[ $__snb_xtrace ]]; then __snb_xtrace= && builtin set -x; fi
}

# `set -e` is off from a failure until the next cell, or the failure would end the shell.
__snb_give_up() {
    if [[ $- == *e* ]]; then __snb_errexit=e; fi
    builtin set +e
    __snb_status=${__snb_status:-$1}
}

__snb_end() {
    __snb_give_up $?
    if [[ $- == *x* ]]; then __snb_xtrace=x; fi
    builtin set +x +o history
    builtin unset -v ${__snb_secrets[@]+"${__snb_secrets[@]}"}
    builtin local children=
    if [[ ${!:-} != "$__snb_background" ]]; then __snb_background=$! children="$! $(builtin jobs -p)"; fi
    builtin echo "$__snb_id ended $1 $__snb_status $__snb_errexit,$children,"
}

__snb_login='
    if [[ -r /etc/profile ]]; then . /etc/profile; fi
    for __snb_profile in ~/.bash_profile ~/.bash_login ~/.profile; do
        if [[ -r $__snb_profile ]]; then . "$__snb_profile"; break; fi
    done || :'

# Under `set -e`, each function returns in turn, and then the cell. A subshell exits as usual.
set -E
trap '{
    __snb_last=$?
    if [[ $BASH_SUBSHELL == 0 && ($__snb_status || $- == *e*) && ${BASH_SOURCE[*]-} == *.cell ]]; then
        __snb_give_up "$__snb_last"
        builtin return "$__snb_status"
    elif [[ $BASH_SUBSHELL == 0 && $- == *e* ]]; then
        __snb_give_up "$__snb_last"
    fi
} 2>/dev/null' ERR

# To stop a cell the agent sends URG, then INT. INT alone is forgotten when the running child does not die of it.
# This trap must not jump out itself: it can run inside the one above, which bash would then never run again.
__snb_unwind='{
    if [[ ${BASH_SOURCE[*]-} == *.cell ]]; then builtin return 130; else builtin set +T; builtin trap - DEBUG; fi
} 2>/dev/null'
trap '{
    if [[ ${BASH_SOURCE[*]-} == *.cell ]]; then
        __snb_give_up 130
        builtin set -T
        builtin trap "$__snb_unwind" DEBUG
    fi
} 2>/dev/null' URG

# Sent when a cell's terminal closes.
trap : HUP
