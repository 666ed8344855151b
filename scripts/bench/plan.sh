# shellcheck shell=bash
# What scripts/bench.sh measures, and the goals. Each table has a line for each entry.

# Prints a table without its padding and empty lines.
cells() { "$1" | sed 's/ *| */|/g; /^$/d'; }

# Prints the rest of the line of table $1 that starts with $2.
look_up() { cells "$1" | sed -n "s/^$2|//p"; }

# A tenth of the names and values, or the least that a node accepts.
small_cache_kib() {
  local kib=$((option[keys] * (14 + option[value-size]) / 10 / 1024))
  echo $((kib > 1024 ? kib : 1024))
}

# name | title | kind | processes, at most 10 | further options
planned_systems() {
  cat <<EOF
gyre         | Gyre         | gyre   | 3 |
valkey       | Valkey       | valkey | 3 | --appendonly yes --appendfsync always
etcd         | etcd         | etcd   | 3 |
valkey-alone | Valkey alone | valkey | 1 |
small-cache  | Small cache  | gyre   | 3 | --cache-size $(small_cache_kib)KiB
secrets      | Secrets on   | gyre   | 3 | --secrets $work/secrets
nine-nodes   | Nine nodes   | gyre   | 9 |
one-thread   | One thread   | gyre   | 3 | --threads 1
two-threads  | Two threads  | gyre   | 3 | --threads 2
lone-one     | One thread   | gyre   | 1 | --threads 1
lone-two     | Two threads  | gyre   | 1 | --threads 2
EOF
}

group_titles() {
  cat <<EOF
main         | SET and GET
idle         | An idle node
connections  | One connection, and a thousand
mixes        | Zipfian keys and YCSB's mixes
hot-key      | One hot key
sustained    | Sustained writes
cache        | Data ten times the cache
secrets      | With a password, and encryption between nodes
nodes        | Nine nodes beside three
threads      | Two threads beside one, on three nodes
lone-threads | Two threads beside one, on a lone node
values       | Larger values
collections  | Many collections of ten members, and one of a million
many-keys    | Ten times the keys
ring         | A fourth node joins
EOF
}

# group | label | systems | keys and value size | rounds | a function of measure.sh, with arguments
#
# Ratios are those of a group's first system over the others. A label stands for one measurement,
# in any group. A system keeps its data while later rows use the same, so those go together.
# Valkey has no SET on one connection, where WAITAOF stalls on every write.
planned_rows() {
  local keys=${option[keys]} size=${option[value-size]} n=${option[rounds]}
  local usual="$keys $size" few="$((keys / 10 + 1)) $size" many="$((keys * 10)) $size"
  local kib4="$((keys / 25 + 1)) 4096" mib1="$((keys / 5000 + 1)) 1048576"
  local all='gyre valkey etcd' two='gyre valkey'
  local deep=--pipeline=16 zipf=--distribution=zipfian long=--seconds=${option[sustain]}
  local brief=--seconds=$(((option[seconds] * 2 + 1) / 3)) longer=--seconds=$((option[seconds] * 3))
  local tiny="1000 $size" small="--keys=$keys --collections=$((keys / 10))" huge=--keys=$keys
  local alone="--connections=1 $brief"
  cat <<EOF
main | SET              | $all | $usual | $n | drive set
main | SET, pipeline 16 | $all | $usual | $n | drive set $deep
main | GET              | $all | $usual | $n | drive get
main | GET, pipeline 16 | $all | $usual | $n | drive get $deep

idle | Idle | gyre | $usual | 1 | stay_idle

connections | SET, 1 connection              | gyre etcd | $usual | 1 | drive set --connections=1
connections | SET, 1 connection, pipeline 16 | gyre etcd | $usual | 1 | drive set --connections=1 $deep $brief
connections | GET, 1 connection              | $all | $usual | 1 | drive get --connections=1 $brief
connections | GET, 1 connection, pipeline 16 | $all | $usual | 1 | drive get --connections=1 $deep $brief
connections | SET, 1,000 connections         | $all | $usual | 1 | drive set --connections=1000 $brief
connections | GET, 1,000 connections         | $all | $usual | 1 | drive get --connections=1000 $brief

mixes | YCSB-A, uniform              | $two | $usual | 1 | drive ycsb-a
mixes | YCSB-A                       | $all | $usual | 1 | drive ycsb-a $zipf
mixes | YCSB-B                       | $all | $usual | 1 | drive ycsb-b $zipf $brief
mixes | YCSB-C                       | $all | $usual | 1 | drive ycsb-c $zipf $brief
mixes | YCSB-F                       | $all | $usual | 1 | drive ycsb-f $zipf $brief
mixes | YCSB-A, uniform, pipeline 16 | $two | $usual | 1 | drive ycsb-a $deep
mixes | YCSB-A, pipeline 16          | $two | $usual | 1 | drive ycsb-a $zipf $deep
mixes | YCSB-B, pipeline 16          | $two | $usual | 1 | drive ycsb-b $zipf $deep $brief
mixes | YCSB-C, pipeline 16          | $two | $usual | 1 | drive ycsb-c $zipf $deep $brief
mixes | YCSB-F, pipeline 16          | $two | $usual | 1 | drive ycsb-f $zipf $deep $brief

hot-key | INCR              | $two | $usual | 1 | drive incr
hot-key | INCR, pipeline 16 | $two | $usual | 1 | drive incr $deep

sustained | SET, sustained              | $two | $usual | 1 | drive set $long
sustained | SET, sustained, pipeline 16 | $two | $usual | 1 | drive set $long $deep

cache | SET              | small-cache gyre | $usual | 1 | drive set
cache | SET, pipeline 16 | small-cache gyre | $usual | 1 | drive set $deep
cache | GET              | small-cache gyre | $usual | 1 | drive get
cache | GET, pipeline 16 | small-cache gyre | $usual | 1 | drive get $deep

secrets | SET              | secrets gyre | $usual | 1 | drive set
secrets | SET, pipeline 16 | secrets gyre | $usual | 1 | drive set $deep
secrets | GET              | secrets gyre | $usual | 1 | drive get
secrets | GET, pipeline 16 | secrets gyre | $usual | 1 | drive get $deep

nodes | SET              | nine-nodes gyre | $usual | 1 | drive set
nodes | SET, pipeline 16 | nine-nodes gyre | $usual | 1 | drive set $deep
nodes | GET              | nine-nodes gyre | $usual | 1 | drive get
nodes | GET, pipeline 16 | nine-nodes gyre | $usual | 1 | drive get $deep

threads | SET, a tenth of the keys              | two-threads one-thread | $few | 1 | drive set $brief
threads | SET, a tenth of the keys, pipeline 16 | two-threads one-thread | $few | 1 | drive set $deep $brief
threads | GET, a tenth of the keys              | two-threads one-thread | $few | 1 | drive get $brief
threads | GET, a tenth of the keys, pipeline 16 | two-threads one-thread | $few | 1 | drive get $deep $brief

lone-threads | SET, a tenth of the keys              | lone-two lone-one | $few | 1 | drive set $brief
lone-threads | SET, a tenth of the keys, pipeline 16 | lone-two lone-one | $few | 1 | drive set $deep $brief
lone-threads | GET, a tenth of the keys              | lone-two lone-one | $few | 1 | drive get $brief
lone-threads | GET, a tenth of the keys, pipeline 16 | lone-two lone-one | $few | 1 | drive get $deep $brief

values | SET, 4 KiB | $all | $kib4 | 1 | drive set
values | GET, 4 KiB | $all | $kib4 | 1 | drive get $brief
values | SET, 1 MiB | $all | $mib1 | 1 | drive set
values | GET, 1 MiB | $all | $mib1 | 1 | drive get $brief

collections | HSET                             | $two | $tiny | 1 | drive hset $small $brief
collections | HSET, pipeline 16                | $two | $tiny | 1 | drive hset $small $deep $brief
collections | LPUSH                            | $two | $tiny | 1 | drive lpush $small $brief
collections | LPUSH, pipeline 16               | $two | $tiny | 1 | drive lpush $small $deep $brief
collections | ZADD of each member, pipeline 16 | $two | $tiny | 1 | drive zfill $small $deep
collections | ZADD                             | $two | $tiny | 1 | drive zadd $small $brief
collections | ZREVRANGE                        | $two | $tiny | 1 | drive znewest $small $brief
collections | LPUSH, one list                  | $two | $tiny | 1 | drive lpush $huge $brief
collections | LPUSH, one list, pipeline 16     | $two | $tiny | 1 | drive lpush $huge $deep $brief
collections | ZADD of each member, one set, pipeline 64 | $two | $tiny | 1 | drive zfill $huge --pipeline=64
collections | ZADD, one set                    | $two | $tiny | 1 | drive zadd $huge $brief
collections | The newest 50, one set           | $two | $tiny | 1 | drive znewest $huge $brief
collections | ZADD of 1,000 members                | gyre | $tiny | 1 | drive zfill
collections | ZADD, 1,000, 1 connection            | gyre | $tiny | 1 | drive zadd $alone
collections | ZADD, one set, 1 connection          | gyre | $tiny | 1 | drive zadd $huge $alone
collections | ZSCORE, 1,000, 1 connection          | gyre | $tiny | 1 | drive zscore $alone
collections | ZSCORE, one set, 1 connection        | gyre | $tiny | 1 | drive zscore $huge $alone
collections | The newest 50, 1,000, 1 connection   | gyre | $tiny | 1 | drive znewest $alone
collections | The newest 50, one set, 1 connection | gyre | $tiny | 1 | drive znewest $huge $alone

many-keys | YCSB-A, uniform, ten times the keys, pipeline 16 | gyre valkey-alone | $many | 1 | drive ycsb-a $deep $longer
many-keys | Restart after kill -9, ten times the keys        | gyre | $many | 1 | restart $deep $brief
EOF
}

# what | goal, if any | figure | label | system | the system to divide by | its label, if another
planned_goals() {
  local many='YCSB-A, uniform, ten times the keys, pipeline 16'
  cat <<EOF
Rate over Valkey's | >= 2 | rate | SET, sustained              | gyre | valkey
Rate over Valkey's | >= 2 | rate | SET, sustained, pipeline 16 | gyre | valkey
p99 over Valkey's  | <= 1 | p99  | SET, sustained              | gyre | valkey
p99 over Valkey's  | <= 1 | p99  | SET, sustained, pipeline 16 | gyre | valkey

Rate over etcd's   | >= 5   | rate | GET              | gyre | etcd
Rate over etcd's   | >= 5   | rate | GET, pipeline 16 | gyre | etcd
Rate over Valkey's | >= 0.6 | rate | GET              | gyre | valkey
Rate over Valkey's | >= 0.5 | rate | GET, pipeline 16 | gyre | valkey

Rate over Valkey's        | >= 1.5 | rate   | INCR                | gyre | valkey
Rate over Valkey's        | >= 1.5 | rate   | INCR, pipeline 16   | gyre | valkey
Zipfian rate over uniform | >= 0.8 | rate   | YCSB-A              | gyre | gyre | YCSB-A, uniform
Zipfian rate over uniform | >= 0.8 | rate   | YCSB-A, pipeline 16 | gyre | gyre | YCSB-A, uniform, pipeline 16
Errors                    | <= 0   | errors | YCSB-A              | gyre
Errors                    | <= 0   | errors | YCSB-A, pipeline 16 | gyre

p50 over etcd's | <= 1 | p50 | SET, 1 connection | gyre | etcd
p99 over etcd's | <= 1 | p99 | SET, 1 connection | gyre | etcd
p50 over etcd's | <= 1 | p50 | GET, 1 connection | gyre | etcd
p99 over etcd's | <= 1 | p99 | GET, 1 connection | gyre | etcd

Rate with the small cache over the default | >= 0.4 | rate | SET              | small-cache | gyre
Rate with the small cache over the default | >= 0.4 | rate | SET, pipeline 16 | small-cache | gyre
Rate with the small cache over the default | >= 0.4 | rate | GET              | small-cache | gyre
Rate with the small cache over the default | >= 0.4 | rate | GET, pipeline 16 | small-cache | gyre
A node's peak heap with the small cache, since its start, in MiB | <= $(($(small_cache_kib) / 1024 + 200)) | heap_mib | GET, pipeline 16 | small-cache
A node's peak heap over Valkey's         | < 0.25 | heap_mib     | $many | gyre | valkey-alone
The same with the files that it has mapped |      | resident_mib | $many | gyre | valkey-alone

CPU per operation, nine nodes over three | <= 1.5 | cpu_us | SET              | nine-nodes | gyre
CPU per operation, nine nodes over three | <= 1.5 | cpu_us | SET, pipeline 16 | nine-nodes | gyre
CPU per operation, nine nodes over three | <= 1.5 | cpu_us | GET              | nine-nodes | gyre
CPU per operation, nine nodes over three | <= 1.5 | cpu_us | GET, pipeline 16 | nine-nodes | gyre
A node's CPU, in percent of a core   | < 1 | cpu_percent | Idle | gyre
Seconds until all nodes answer reads | < 5 | seconds     | Restart after kill -9, ten times the keys | gyre

Rate over Valkey's | >= 1 | rate | HSET                             | gyre | valkey
Rate over Valkey's | >= 1 | rate | HSET, pipeline 16                | gyre | valkey
Rate over Valkey's | >= 1 | rate | LPUSH                            | gyre | valkey
Rate over Valkey's | >= 1 | rate | LPUSH, pipeline 16               | gyre | valkey
Rate over Valkey's | >= 1 | rate | ZADD                             | gyre | valkey
Rate over Valkey's | >= 1 | rate | ZADD of each member, pipeline 16 | gyre | valkey
Rate over Valkey's | >= 1 | rate | LPUSH, one list                  | gyre | valkey
Rate over Valkey's | >= 1 | rate | ZADD, one set                    | gyre | valkey
p50 over that with 1,000 members | <= 2 | p50 | ZADD, one set, 1 connection          | gyre | gyre | ZADD, 1,000, 1 connection
p50 over that with 1,000 members | <= 2 | p50 | ZSCORE, one set, 1 connection        | gyre | gyre | ZSCORE, 1,000, 1 connection
p50 over that with 1,000 members | <= 2 | p50 | The newest 50, one set, 1 connection | gyre | gyre | The newest 50, 1,000, 1 connection

The longest write, in ms                      | <= 250 | longest_write | SET, sustained              | gyre
The longest write, in ms                      | <= 250 | longest_write | SET, sustained, pipeline 16 | gyre
The longest write with the small cache, in ms | <= 250 | longest_write | SET, pipeline 16            | small-cache
The longest write, in ms                      | <= 250 | longest_write | SET, 4 KiB                  | gyre
The longest write, in ms                      | <= 250 | longest_write | $many | gyre
EOF
}
