# shellcheck shell=bash
# Gives each target a few sound inputs to start from, most of which the repository has anyway.

# Each further argument is an input, with escapes as in printf.
seed() {
    local folder=fuzz/corpus/$1 input
    mkdir -p "$folder"
    for input in "${@:2}"; do
        printf '%b' "$input" >"$folder/seed-$(cksum <<<"$input" | cut -d' ' -f1)"
    done
}

seed_files() {
    mkdir -p "fuzz/corpus/$1"
    cp "${@:2}" "fuzz/corpus/$1"
}

v1=tests/fixtures/v1
connect='\x10\x0e\x00\x04MQTT\x05\x02\x00\x00\x00\x00\x01c'
subscribe='\x82\x09\x00\x01\x00\x00\x03a/#\x02'
publish='\x35\x0c\x00\x03a/b\x00\x01\x03\x23\x00\x01x'

mapfile -t frames < <(cut -d' ' -f2 $v1/conversation.txt | sed 's/../\\x&/g')
seed frame "${frames[@]}" '\x07\x00\x01\x06\x00\xf9\xff\x04\x01\x00\x00\x00\x00'
seed message '\x04\x15\x08\x03a/b\x11\x0a\x01n\x03\x00\x00\x00\x00\x00\x00\x00\x13\x02\x01spayload'
seed json_line '{"payload": {"base64": "AP8="}, "attributes": {"a": [1, 2.5, "x", true, {"float": "inf"}]}, "priority": 4,
    "topic": "a/b", "expiry": "1h30m", "id": "ff", "created_us": 1, "correlation_id": "c", "transient": true}'
seed mqtt_packet "$connect" "$subscribe" "$publish" '\x62\x02\x00\x01' '\xe0\x00'
seed mqtt_conversation "$connect$subscribe$publish"'\x62\x02\x00\x01\x50\x02\x00\x01\xc0\x00\xe0\x00'
seed websocket '\x02\x83maskone\x89\x81maskp\x80\xfe\x00\x03masktwo\x88\x80mask'
seed route "a/+\na/b\nn BETWEEN 1 AND 5 AND s LIKE 'a_%' ESCAPE '!' OR NOT b" "#\na\nm * -f / n IN (1, 2.5) OR x IS NULL" \
    "a/#\na/b\nn = 3 AND f > 1e0 AND s IN ('a/b') AND topic <> 'c'"
seed payload_field '{"a": ["x\\"}", {"gps": 1}], "gps": {"n": null, "speed": 12.5e1}}'
seed log_segment '\x00\x00\x02hi\x01\x04\x20\x00\x00\x00' '\x01\x00\x01a'
seed stored '\x01\x04lane\x04\x05\x06\x01\x06\x04\x00\x00\x00\x00\x07\x01\x03\x00\x03\x00\x04\x00p'
seed sdo_object '\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x91\x92\xa1a\xc0'
seed address '~tolls@centre' '[::1]:7411' '@db:3306/fleet?table=buses&require_ssl=true' 'localhost:7412\nhttp://localhost:7412'
seed assignment 'sizing.rate=333\nsizing.outage=15m\ntopics=["a/+", { filter = "b" }]\nshed={ policy = "random" }\nexpiry='
seed authorization 'Basic bGFuZS0xOnNlY3JldA=='
seed_files label $v1/site/data/centre/FORMAT
seed certificate '\x30\x1e\x30\x1c\x02\x01\x01\x30\x00\x30\x00\x30\x00\x30\x11\x31\x0f\x30\x0d\x06\x03\x55\x04\x03\x0c\x06lane-1'
seed quantity 1h30m 2Mbit/s 'rate=1..9:2' 'Time (ms)\n0,5\n4\n' p99
seed trace 'time,id\n1,a\n2.5,b\n' '{"t": 1}\n{"t": 2}\n' 'when;id\n31.12.2020 10:00:01,5;"a"\n2021-01-01T00:00:00+01:00;b\n'
seed_files trace sizing/tests/program/files/arrivals.xlsx
seed_files plan_file examples/networks/*.toml
seed plan_file "$(<examples/managers/toll.toml)"
seed_files configuration $v1/*.toml examples/config/*.toml $v1/site/data/centre/queues.toml
seed_files password_file $v1/site/passwords
seed_files spool client/tests/fixtures/v1/spool/a.state
seed backup
tar -cf fuzz/corpus/backup/seed -b 1 -C $v1/site/data centre/FORMAT centre/queues.toml
tail -c 4096 $v1/site/backup >fuzz/corpus/backup/manifest
