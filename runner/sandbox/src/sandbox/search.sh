# shellcheck shell=bash
# Prints path:line:text for each line under $PLACE that matches $PATTERN.
type grep >/dev/null || exit
[ -e "$PLACE" ] || exit 66

# A pattern that is no regular expression is taken as plain text.
dialect=-P
grep -P '' </dev/null 2>/dev/null
[ $? = 2 ] && dialect=-E
grep $dialect -e "$PATTERN" </dev/null 2>/dev/null
[ $? = 2 ] && dialect=-F
# So that git lets $ match before a CRLF too.
[ $dialect = -P ] && PATTERN="(*ANYCRLF)$PATTERN"

git=(git -c core.quotePath=false --literal-pathspecs)

# Tracked files, even ignored ones, and new files that are not ignored.
grep_project() {
  "${git[@]}" grep --no-color "$@" -- "$PLACE"
  "${git[@]}" ls-files -z --others --exclude-standard -- "$PLACE" |
    xargs -0r "${git[@]}" grep --untracked --no-color "$@" --
}

grep_all() {
  grep -rHs --exclude-dir=.git "$@" -- "$PLACE"
}

has_utf16_mark() {
  local LC_ALL=C mark
  IFS= read -r -d '' -n 2 mark <"$1"
  [[ $mark == $'\xff\xfe' || $mark == $'\xfe\xff' ]]
}

# grep takes UTF-16 for binary, so those files are converted one by one.
search_with() {
  "$1" -nI $dialect -e "$PATTERN"
  LC_ALL=C "$1" -laF --null -e $'\xff\xfe' -e $'\xfe\xff' | while IFS= read -r -d '' file; do
    has_utf16_mark "$file" || continue
    iconv -f UTF-16 -t UTF-8 <"$file" | tr -d '\r' | grep -nIH --label="$file" $dialect -e "$PATTERN"
  done
}

# git knows what is ignored. grep serves where git cannot, or finds nothing in a named path.
"${git[@]}" grep -q $dialect -e "$PATTERN" -- .git 2>/dev/null
if [ $? = 1 ]; then
  search_with grep_project 2>/dev/null | grep -a '' && exit
  [ "$PLACE" = . ] && exit
fi
search_with grep_all 2>/dev/null | sed 's|^\./||'
