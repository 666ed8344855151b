# Draws the headline rates of a results.tsv of scripts/bench.sh:
#   gnuplot -c scripts/bench/chart.gp results.tsv >docs/performance.svg

array workloads = ["SET", "SET, sustained", "GET", "INCR"]
array titles = ["SET", "SET, sustained", "GET", "INCR on one key"]
array shapes = ["", ", pipeline 16"]
array systems = ["gyre", "valkey", "etcd"]
array names = ["Gyre", "Valkey", "etcd"]
array colors = [0x1f6fb5, 0xd98f3d, 0x8c959f]

set terminal svg size 840,480 font "sans-serif,13" background "white" noenhanced
set datafile separator tab
set style fill solid noborder
set border 2 linecolor "#57606a"
set ytics nomirror scale 0
unset xtics
unset key
set lmargin 9
set tmargin 2
set bmargin 0.6

# In thousands, or NaN on a line of the file that holds something else.
rate(workload, name) = \
  strcol(1) eq workload && strcol(2) eq name && strcol(3) eq "rate" ? column(4) / 1000 : NaN
is_drawn(name) = (sum [i = 1:|systems|] (name eq systems[i])) > 0

set multiplot layout |workloads|,|shapes| \
  title "Thousands of operations a second; each panel has its own scale"
do for [w = 1:|workloads|] {
  do for [s = 1:|shapes|] {
    workload = workloads[w] . shapes[s]
    set autoscale
    stats ARG1 using (is_drawn(strcol(2)) ? rate(workload, strcol(2)) : NaN) nooutput
    set title titles[w] . shapes[s] offset 0,-0.8
    set xrange [0:STATS_max * 1.15]
    set yrange [|systems| + 0.5:0.5]
    plot for [i = 1:STATS_records] ARG1 \
           using (0):(i):(0):(rate(workload, systems[i])):(i - 0.38):(i + 0.38) \
           with boxxyerror linecolor rgb colors[i], \
         for [i = 1:STATS_records] ARG1 \
           using (x = rate(workload, systems[i])):(i):(sprintf(x < 100 ? "%.1f" : "%.0f", x)):ytic(names[i]) \
           with labels left offset 0.5,0
  }
}
unset multiplot
