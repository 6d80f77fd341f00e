# Prints what zsh offers for a line, with the completions in a folder: zsh -f complete.zsh FOLDER LINE
# Completion runs only in a shell on a terminal, so this types into one.
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D"
zpty -w shell 'compadd() {
    ((${@[(I)-[a-zA-Z]#[OAD]*]})) && { builtin compadd "$@"; return }
    local -a offers; builtin compadd -O offers "$@"
    (($#offers)) && print -l "" "offer "$^offers
}
finish() { zle complete-word; print "\nall" "said"; }; zle -N finish; bindkey "^I" finish'
zpty -w -n shell "$2"$'\t'
zpty -r shell said '*all said*'
zpty -d shell
print -r -- $said | tr -d '\r' | sed -n 's/^offer //p'
