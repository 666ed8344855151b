# shellcheck shell=bash
# Keeps the figures, and writes them to `results`: tables.md, results.tsv and performance.svg.

# By "LABEL|SYSTEM|FIGURE": what each round gave.
declare -A samples
peer_wins=()

record() { samples[$label|$system|$1]+="$2 "; }

sample_count() { wc -w <<<"${samples[$1|$2|$3]-}"; }

# Arguments: a label, a system and a figure. Prints nothing if that was not measured. Errors add
# up, peaks are the greatest of the rounds, and the rest are medians.
figure() {
  tr ' ' '\n' <<<"${samples[$1|$2|$3]-}" | sort -g | awk -v name="$3" '
    NF { values[++n] = $1; sum += $1 }
    END {
      if (n == 0) exit
      median = (values[int((n + 1) / 2)] + values[int(n / 2) + 1]) / 2
      printf "%.10g\n", name == "errors" ? sum : name ~ /^longest|_mib$/ ? values[n] : median
    }'
}

# To three digits, with commas between thousands.
pretty() {
  awk -v value="$1" 'BEGIN { printf "%.10g\n", sprintf("%.3g", value) }' |
    sed -E ':more; s/^([0-9]+)([0-9]{3})/\1,\2/; t more'
}

ratio() { awk "BEGIN { printf \"%.2f\", $1 / $2 }"; }

holds() { awk "BEGIN { exit !($1) }"; }

title_of() { look_up planned_systems "$1" | cut -d '|' -f 1; }

emit() { printf '%s\n' "$@" | tee -a "$results/tables.md"; }

begin_report() {
  results=$build/bench-results/$(date +%Y%m%d-%H%M%S)
  mkdir -p "$results"
  printf 'workload\tsystem\tfigure\tvalue\trounds\n' >"$results/results.tsv"
  emit "$("$gyre" --version), Valkey $("$valkey" --version | grep -oP 'v=\K\S+') and etcd $(
    "$etcd" --version | grep -oP 'etcd Version: \K\S+') on $(nproc) cores." \
    "Unless stated: ${option[keys]} keys of ${option[value-size]} bytes, ${option[connections]} connections." \
    'Latencies are the p50, p99 and p99.9 of a whole pipeline, in ms.' \
    "Ratios are the first system's rate, then its p99, over another's."
  ((option[connections] >= 5)) ||
    emit 'With under 5 connections WAITAOF stalls: this understates Valkey.'
}

# Arguments: a group and its systems. The heading waits for the first row that has a rate.
begin_table() {
  local name head='| |' rule='|---|'
  read -ra columns <<<"$2"
  for name in "${columns[@]}"; do
    head+=" $(title_of "$name"), ops/s | Latencies |" rule+='--:|--:|'
    [[ $name == "${columns[0]}" ]] || head+=' Ratios |' rule+='--:|'
  done
  heading=('' "### $(look_up group_titles "$1")" '' "$head" "$rule")
}

save_figures() {
  local key label name figure
  for key in "${!samples[@]}"; do
    IFS='|' read -r label name figure <<<"$key"
    [[ $label == "$1" || $label == Loading* ]] || continue
    grep -qF "$label"$'\t'"$name"$'\t'"$figure"$'\t' "$results/results.tsv" ||
      printf '%s\t%s\t%s\t%s\t%s\n' "$label" "$name" "$figure" \
        "$(figure "$label" "$name" "$figure")" "${samples[$key]% }"
  done | sort >"$work/new.tsv"
  cat "$work/new.tsv" >>"$results/results.tsv"
}

# Appends a system's cells to `line`. Arguments: a label and the system.
add_cells() {
  local rate first_rate p99 first_p99 ratios=
  rate=$(figure "$1" "$2" rate) first_rate=$(figure "$1" "${columns[0]}" rate)
  p99=$(figure "$1" "$2" p99) first_p99=$(figure "$1" "${columns[0]}" p99)
  if [[ -n $rate ]]; then
    line+=" $(pretty "$rate") | $(pretty "$(figure "$1" "$2" p50)"), $(pretty "$p99"),"
    line+=" $(pretty "$(figure "$1" "$2" p999)") |"
  else
    line+=' | |'
  fi
  [[ $2 != "${columns[0]}" ]] || return 0
  if [[ -n $rate && -n $first_rate ]]; then
    ratios=" $(ratio "$first_rate" "$rate"), $(ratio "$first_p99" "$p99")"
    if [[ $2 == @(valkey|etcd) ]] && holds "$rate > $first_rate || $p99 < $first_p99"; then
      peer_wins+=("| $1 | $(title_of "$2") |${ratios/, / | } |")
    fi
  fi
  line+="$ratios |"
}

report_row() {
  local name line="| $1 |"
  save_figures "$1"
  for name in "${columns[@]}"; do add_cells "$1" "$name"; done
  [[ $line != "| $1 |"+(' |') ]] || return 0
  emit "${heading[@]}" "$line"
  heading=()
}

report_peer_wins() {
  ((${#peer_wins[@]} > 0)) || return 0
  emit '' '### Where a peer wins' '' "| | Peer | Gyre's rate over the peer's | Its p99, likewise |" \
    '|---|---|--:|--:|' "${peer_wins[@]}"
}

report_goals() {
  local what goal figure label name base_name base_label value base shown verdict lines=()
  while IFS='|' read -r what goal figure label name base_name base_label; do
    value=$(figure "$label" "$name" "$figure") base=1
    [[ -z $base_name ]] || base=$(figure "${base_label:-$label}" "$base_name" "$figure")
    [[ -n $value && -n $base ]] || continue
    shown=$(pretty "$value") verdict=
    [[ -z $base_name ]] || shown="$(ratio "$value" "$base") ($shown / $(pretty "$base"))"
    if [[ -n $goal ]]; then
      verdict=$(holds "$value / $base $goal" && echo yes || echo '**no**')
    fi
    lines+=("| $label | $what | $shown | $goal | $verdict |")
  done < <(cells planned_goals)
  ((${#lines[@]} > 0)) || return 0
  emit '' '### Goals' '' '| Workload | Figure | Measured | Goal | Met |' '|---|---|--:|--:|---|' \
    "${lines[@]}"
}

draw_chart() {
  gnuplot -c "$root/scripts/bench/chart.gp" "$results/results.tsv" >"$results/performance.svg"
}

report_errors() {
  awk -F '\t' '$3 == "errors" && $4 > 0 { print "Errors of " $2 " in \"" $1 "\": " $4; found = 1 }
    END { exit found }' "$results/results.tsv" | tee -a "$results/tables.md" ||
    fail "there were wrong or failed replies, so those figures do not count."
}
