#!/usr/bin/env bash
# Grants one streamlineage role to a principal. The remaining arguments go to Kafka's own tool:
#   deploy/kafka-acls.sh worker User:lineage-worker --bootstrap-server kafka:9093 --command-config admin.properties
# PREFIX is the installation's --prefix. KAFKA_ACLS is the tool; KAFKA_ACLS=echo only prints its arguments.
# INPUT_TOPICS lists the topics of --input-topic, with spaces between.
set -euo pipefail

usage() {
    echo "usage: ${0##*/} producer|harvester|kafka-harvester|subscriber|notifier|reader|serve|worker|backup|rebuild User:NAME --bootstrap-server HOST:PORT ..." >&2
    exit 2
}

(($# > 2)) || usage
role=$1 principal=$2 connection=("${@:3}")
prefix=${PREFIX:-lineage}
changelogs="changelog__$prefix.processor--"

# acl allow|deny literal|prefixed topic|group|transactional-id NAME OPERATION...
acl() {
    local operation operations=()
    for operation in "${@:5}"; do operations+=(--operation "$operation"); done
    "${KAFKA_ACLS:-kafka-acls.sh}" "${connection[@]}" --add "--$1-principal" "$principal" \
        --resource-pattern-type "$2" "--$3" "$4" "${operations[@]}"
}

# The prefix covers the changes topic too. Workers and readers that are refused that one go on without history.
# Readers join no group, but librdkafka looks for a coordinator all the same.
read_topics() {
    acl allow prefixed topic "$prefix." Read DescribeConfigs
    acl allow prefixed group "$prefix.reader." Describe
}

# input_topics OPERATION... grants those on the company's topics, which no role may write or alter.
input_topics() {
    local topic
    for topic in ${INPUT_TOPICS:-}; do acl allow literal topic "$topic" "$@"; done
}

case $role in
producer)
    acl allow literal topic "$prefix.events" Write DescribeConfigs
    ;;
harvester | kafka-harvester)
    acl allow literal topic "$prefix.events" Create Write DescribeConfigs
    acl allow literal topic "$prefix.harvests" Create Read Write DescribeConfigs
    # It holds the graph's name rules.
    acl allow literal topic "$prefix.meta" Read DescribeConfigs
    acl allow prefixed group "$prefix.reader." Describe
    if [[ $role == kafka-harvester ]]; then
        # Names and offsets, and no records.
        acl allow literal topic '*' Describe
        acl allow literal group '*' Describe
    fi
    ;;
subscriber)
    read_topics
    # Raw events can hold passwords, and the rest is not published.
    for topic in events dead-letters meta harvests; do acl deny literal topic "$prefix.$topic" Read; done
    acl deny prefixed topic "$prefix.by-" Read
    ;;
notifier)
    for topic in edges datasets runs schemas; do acl allow literal topic "$prefix.$topic" Read DescribeConfigs; done
    acl allow prefixed group "$prefix.reader." Describe
    ;;
reader)
    read_topics
    input_topics Read
    acl allow literal group "$prefix.processor" Describe
    ;;
serve)
    read_topics
    input_topics Read
    acl allow literal group "$prefix.processor" Describe
    # Events may be pushed before any worker has run.
    acl allow literal topic "$prefix.events" Create Write
    ;;
worker)
    read_topics
    input_topics Read DescribeConfigs
    acl allow prefixed topic "$prefix." Create Write
    acl allow prefixed topic "$changelogs" Create Read Write DescribeConfigs
    # Workers delete the records of the internal topics once they are processed.
    acl allow prefixed topic "$prefix.by-" Delete
    acl allow literal group "$prefix.processor" Read
    acl allow prefixed transactional-id "$prefix.processor." Write
    ;;
backup)
    read_topics
    input_topics Read DescribeConfigs
    acl allow prefixed topic "$changelogs" Read DescribeConfigs
    acl allow literal group "$prefix.processor" Describe
    ;;
rebuild)
    read_topics
    input_topics Read DescribeConfigs
    acl allow prefixed topic "$prefix." Create Write
    acl allow prefixed topic "$changelogs" Create Read Write Delete DescribeConfigs
    acl allow prefixed topic "$prefix.by-" Delete
    acl allow literal group "$prefix.processor" Read
    acl allow literal transactional-id "$prefix.processor.rebuild" Write
    ;;
*)
    usage
    ;;
esac
