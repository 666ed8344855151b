#include "tests/differential/generator.hpp"

#include <algorithm>
#include <array>

#include "node/commands/keys.hpp"

namespace gyre {
namespace {

// A form is words, in which:
//
//   $s $h $l $e $z $x  is a key meant for a string, hash, list, set, sorted set, or one by names
//   $k $o              is any key of their partition, or of any partition
//   #name              is an argument of the kind that fill() gives that name
//   a|b                is either word
//   [a,b]  {a,b}  <a,b>  are the words a b: perhaps, one to three times, or up to very many times
//
// A form that is listed twice comes twice as often.
// clang-format off
constexpr std::string_view kForms[] = {
    "append $s #value", "decr $s", "decrby $s #integer", "get $s", "getdel $s",
    "getex $s [persist] [ex|px|exat|pxat,#time]", "getrange $s #offset #offset",
    "getset $s #value", "incr $s", "incrby $s #integer", "incrbyfloat $s #float",
    "lcs $s $s [len] [idx] [minmatchlen,#count] [withmatchlen]", "mget {$o}", "mset {$s,#value}",
    "msetnx {$s,#value}", "psetex $s #time #value", "set $s #value", "set other|$s #value",
    "set $s #value [nx|xx] [get] [keepttl] [ex|px|exat|pxat,#time]", "setex $s #time #value",
    "setnx $s #value", "setrange $s #offset #value", "strlen $s", "substr $s #offset #offset",

    "bitcount $s", "bitcount $s #offset #offset [bit|byte]",
    "bitfield $s [overflow,wrap|sat|fail] {set|incrby,#field,#bit,#integer} [get,#field,#bit]",
    "bitfield_ro $s {get,#field,#bit}", "bitop and|or|xor $s {$s}", "bitop not $s $s",
    "bitpos $s 0|1 [#offset]", "bitpos $s 0|1 #offset #offset [bit|byte]", "getbit $s #bit",
    "setbit $s #bit 0|1",

    "hdel $h <#member>", "hexists $h #member", "hget $h #member", "hgetall $h",
    "hincrby $h #member #integer", "hincrbyfloat $h #member #float", "hkeys $h", "hlen $h",
    "hmget $h {#member}", "hmset $h <#member,#value>", "hrandfield $h",
    "hrandfield $h #index [withvalues]", "hscan $h 0 [match,#glob] [count,#count]",
    "hset $h <#member,#value>", "hset $h <#member,#value>", "hsetnx $h #member #value",
    "hstrlen $h #member", "hvals $h",

    "blmove $l $l left|right left|right #timeout", "blpop [queue|other] {$l} #timeout",
    "blmpop #timeout 2 queue|$l $l left|right [count,#count]", "brpop {$l} [queue] #timeout",
    "brpoplpush $l $l #timeout", "lindex $l #index", "linsert $l before|after #element #element",
    "llen $l", "lmove $l $l left|right left|right", "lmpop 2 $l $l left|right [count,#count]",
    "lpop $l [#count]", "lpos $l #element [rank,#index] [count,#count] [maxlen,#count]",
    "lpush $l <#element>", "lpush $l <#element>", "lpushx $l {#element}",
    "lrange $l #index #index", "lrem $l #index #element", "lset $l #index #element",
    "ltrim $l #count -1|-2|-9|#index", "rpop $l [#count]", "rpoplpush $l $l",
    "rpush $l <#element>", "rpush queue|$l <#element>", "rpushx $l {#element}",

    "sadd $e <#member>", "sadd $e <#member>", "sadd $e <#member>", "scard $e", "sdiff {$e}",
    "sdiffstore $e {$e}", "sinter {$e}", "sintercard 2 $e $e [limit,#count]",
    "sinterstore $e {$e}", "sismember $e #member", "smembers $e", "smismember $e {#member}",
    "smove $e $e #member", "spop $e [#count]", "srandmember $e [#index]", "srem $e <#member>",
    "sscan $e 0 [match,#glob] [count,#count]", "sunion {$e}", "sunionstore $e {$e}",

    "bzmpop #timeout 2 $z $z min|max [count,#count]", "bzpopmax [ranks] {$z} #timeout",
    "bzpopmin {$z} [ranks] #timeout", "zadd $z <#score,#member>", "zadd $z <#score,#member>",
    "zadd ranks|$z <#score,#member>", "zadd $x <0,#member>", "zadd $x <0,#member>",
    "zadd $z [nx|xx] [gt|lt] [ch] [incr] {#score,#member}", "zcard $z", "zcount $z #bound #bound",
    "zdiff 2 $z $z|$e [withscores]", "zdiffstore $z 2 $z|$e $z", "zincrby $z #score #member",
    "zinter 2 $z $z|$e [weights,#score,#score] [aggregate,sum|min|max] [withscores]",
    "zintercard 2 $z $z|$e [limit,#count]",
    "zinterstore $z 3 $z $z $z|$e [weights,#score,#score,#score] [aggregate,sum|min|max]",
    "zlexcount $x #name #name", "zmpop 2 $z $z min|max [count,#count]", "zmscore $z {#member}",
    "zpopmax $z [#count]", "zpopmin $z [#count]", "zrandmember $z",
    "zrandmember $z #index [withscores]", "zrange $z #index #index [rev] [withscores]",
    "zrange $z #bound #bound byscore [rev] [limit,#count,#index] [withscores]",
    "zrange $x #name #name bylex [rev] [limit,#count,#index]",
    "zrangebylex $x #name #name [limit,#index,#index]",
    "zrangebyscore $z #bound #bound [withscores] [limit,#index,#index]",
    "zrangestore $z $z #index #index [rev]",
    "zrangestore $z $z #bound #bound byscore [rev] [limit,#count,#index]", "zrank $z #member",
    "zrem $z <#member>", "zremrangebylex $x #name #name", "zremrangebyrank $z #index #index",
    "zremrangebyscore $z #bound #bound", "zrevrange $z #index #index [withscores]",
    "zrevrangebylex $x #name #name [limit,#count,#index]",
    "zrevrangebyscore $z #bound #bound [withscores] [limit,#count,#index]", "zrevrank $z #member",
    "zscan $z 0 [match,#glob] [count,#count]", "zscore $z #member",
    "zunion 3 $z $z|$e $z [weights,#score,#score,#score] [aggregate,sum|min|max] [withscores]",
    "zunionstore $z 2 $z $z|$e [weights,#score,#score] [aggregate,sum|min|max]",

    "copy $k $k [db,0] [replace]", "del {$o}", "exists {$o}", "expire $k #time [nx|xx|gt|lt]",
    "expireat $k #time [nx|xx] [gt|lt]", "expiretime $k", "memory usage $k [samples,#count]",
    "object encoding $k", "persist $k", "pexpire $k #time [nx|xx|gt|lt]",
    "pexpireat $k #time [nx|xx|gt|lt]", "pexpiretime $k", "pttl $k", "rename $k $k",
    "renamenx $k $k", "sort $l|$e|$z [limit,#index,#index] [asc|desc] [alpha] [store,$l]",
    "sort_ro $l|$e|$z [by,nosort] [limit,#count,#index] [desc] [alpha]", "touch {$o}", "ttl $k",
    "type $k", "unlink $o"};
// clang-format on

constexpr std::string_view kEdges =
    "|0|1|-1|2|3|007|+1|-0|1.5|1e3| 1|1 |0x10|inf|-inf|nan|1e400|1e-400|(|(1|[|-|+|x|#1|u64|i0|"
    "4294967296|-4294967296|9223372036854775807|-9223372036854775807|-9223372036854775808|"
    "9223372036854775808|COUNT|Limit|WITHSCORES|withvalues|REV|NX|xx|match|left|MIN|bit|weights";

constexpr std::string_view kKeyTypes = "shlezx";
constexpr std::uint64_t kKeysOfEachType = 3;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t begin = 0; begin <= text.size(); begin += pieces.back().size() + 1) {
    pieces.push_back(text.substr(begin, text.find(separator, begin) - begin));
  }
  return pieces;
}

// One of them lies in its partition's head.
std::string key_name(char type, std::uint64_t index) {
  return type == 'z' && index == 0 ? "t" : std::string("{t}") + type + std::to_string(index);
}

}  // namespace

CommandGenerator::CommandGenerator(std::uint64_t seed)
    : random_(seed),
      members_(std::uint64_t{5} << random_.below(7)),
      only_numbers_(random_.chance(0.2)) {}

Words CommandGenerator::keys() {
  Words all{"other", "queue", "ranks"};
  for (const char type : kKeyTypes) {
    for (std::uint64_t i = 0; i < kKeysOfEachType; ++i) all.push_back(key_name(type, i));
  }
  return all;
}

Words CommandGenerator::command_names() {
  Words names;
  for (const auto form : kForms) names.emplace_back(form.substr(0, form.find(' ')));
  return names;
}

Words CommandGenerator::next() {
  Words words;
  expand(kForms[random_.below(std::size(kForms))], words);
  if (random_.chance(0.12)) mangle(words);
  return words;
}

void CommandGenerator::expand(std::string_view form, Words& words) {
  for (const auto word : split(form, ' ')) {
    if (word[0] != '[' && word[0] != '{' && word[0] != '<') {
      words.push_back(fill(word));
      continue;
    }
    const std::uint64_t most = word[0] == '<' && random_.chance(0.4) ? members_ : 3;
    const auto group = split(word.substr(1, word.size() - 2), ',');
    for (auto times = word[0] == '[' ? random_.below(5) / 3 : 1 + random_.below(most); times > 0;
         --times) {
      for (const auto inner : group) words.push_back(fill(inner));
    }
  }
}

std::string CommandGenerator::one_of(std::string_view choices) {
  const auto all = split(choices, '|');
  return std::string(random_.pick(all));
}

std::string CommandGenerator::fill(std::string_view word) {
  if (word.find('|') != std::string_view::npos) return fill(one_of(word));
  if (word[0] == '$') return key(word[1]);
  if (word[0] != '#') return std::string(word);
  const auto up_to = [&](std::uint64_t bound) { return std::to_string(random_.below(bound)); };
  const auto signed_up_to = [&](std::uint64_t bound) {
    return std::to_string(static_cast<std::int64_t>(random_.below(2 * bound) - bound));
  };
  const bool rare = random_.chance(0.1);
  if (word == "#member") return member();
  if (word == "#value") return value();
  if (word == "#element") return rare && !only_numbers_ ? value() : member();
  if (word == "#count") return up_to(rare ? members_ : 6);
  if (word == "#index") return signed_up_to(random_.chance(0.5) ? members_ : 4);
  if (word == "#offset") return signed_up_to(rare ? 2 * kChunkBytes + 9 : 20);
  if (word == "#bit") {
    return rare ? std::to_string(8 * kChunkBytes - 70 + random_.below(140))
                : one_of("||#") + up_to(90);
  }
  if (word == "#field") return one_of("i|u") + (rare ? one_of("1|63|64") : up_to(63));
  if (word == "#integer") {
    return rare ? one_of("9223372036854775807|-9223372036854775807") : signed_up_to(300);
  }
  if (word == "#float") return rare ? one_of("1e17|1e-5|inf|0x1p3") : signed_up_to(99) + ".25";
  if (word == "#score") {
    return rare ? one_of("inf|-inf|0|0.1|-2.5|1e300|5e-324|123456789012345678")
                : signed_up_to(members_);
  }
  if (word == "#bound") return one_of("|(") + (rare ? one_of("-inf|+inf") : fill("#score"));
  if (word == "#name") return random_.chance(0.3) ? one_of("-|+") : one_of("[|(") + member();
  if (word == "#glob") return one_of("*|m1*|*[0-4]|?|m?[^1]|\\m*");
  if (word == "#time") return one_of("1|1000|4000000|4000000000") + one_of("123|456|789");
  INVARIANT(word == "#timeout");
  return one_of("0|1|0.25");
}

std::string CommandGenerator::key(char type) {
  if (type == 'o' && random_.chance(0.3)) return one_of("other|queue|ranks");
  if (type == 'k' || type == 'o' || random_.chance(0.02)) type = random_.pick(kKeyTypes);
  return key_name(type, random_.below(kKeysOfEachType));
}

std::string CommandGenerator::member() {
  const std::uint64_t number = random_.below(members_);
  if (only_numbers_) return std::to_string(static_cast<std::int64_t>(number) - 3);
  if (number == 0) return "";
  if (number == 7) return {"\xff\0\r\n", 4};
  // Long ones that differ only at the end make long separators.
  return (number % 29 == 28 ? std::string(300, 'p') : "m") + std::to_string(number);
}

std::string CommandGenerator::value() {
  static constexpr std::array kSizes{kKiB, kKiB + 1, kMaxInlineValueBytes, kChunkBytes + 1};
  if (random_.chance(0.01)) return pattern(random_.pick(kSizes), random_.below(2));
  if (random_.chance(0.4)) return fill(random_.chance(0.8) ? "#integer" : "#float");
  return pattern(random_.below(random_.chance(0.1) ? 200 : 16), random_.below(3));
}

void CommandGenerator::mangle(Words& words) {
  const auto place = words.begin() + 1 + static_cast<int>(random_.below(words.size() - 1));
  if (random_.chance(0.6)) {
    *place = one_of(kEdges);
  } else if (random_.chance(0.5)) {
    words.erase(place);
  } else {
    words.insert(place + 1, one_of(kEdges));
  }
}

}  // namespace gyre
