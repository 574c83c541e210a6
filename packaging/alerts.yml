# Prometheus alert rules for WeirMQ. They take the scrape job to be called weirmq.
groups:
  - name: weirmq
    rules:
      - alert: WeirmqDown
        expr: up{job="weirmq"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} does not answer, or is still recovering." }

      - alert: WeirmqStorage
        expr: weirmq_alarms{kind=~"storage-failed|disk-full|damage"} > 0
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.manager }} has the alarm {{ $labels.kind }}; run `mq alarms`." }

      - alert: WeirmqAlarm
        expr: weirmq_alarms{kind!~"storage-failed|disk-full|damage|channel"} > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.manager }} has the alarm {{ $labels.kind }}; run `mq alarms`." }

      # A crash can set the books back a little, which increase() would take for a counter that began again.
      - alert: WeirmqMessagesLost
        expr: >
          weirmq_queue_lost_total > last_over_time(weirmq_queue_lost_total[7d] offset 10m)
          or weirmq_sessions_lost_total > last_over_time(weirmq_sessions_lost_total[7d] offset 10m)
          or weirmq_topics_lost_total > last_over_time(weirmq_topics_lost_total[7d] offset 10m)
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.manager }} {{ $labels.queue }} has lost messages to damage or a crash." }

      - alert: WeirmqRefusing
        expr: weirmq_queue_refused_total > weirmq_queue_refused_total offset 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.queue }} refuses messages." }

      - alert: WeirmqQueueNearlyFull
        expr: weirmq_queue_depth_messages > 0.8 * weirmq_queue_limit_messages
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.queue }} is over 80% of its limit." }

      - alert: WeirmqOutageNotSurvived
        expr: weirmq_queue_outage_survival_seconds < 0.5 * weirmq_queue_planned_outage_seconds
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.queue }} would survive less than half of its planned outage." }

      - alert: WeirmqShedding
        expr: weirmq_queue_shed_total > weirmq_queue_shed_total offset 2m
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.queue }} has been shedding for 15 minutes." }

      - alert: WeirmqDeadLetters
        expr: weirmq_queue_depth_messages{queue="dead-letter"} > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.manager }} has dead letters; run `mq queue browse dead-letter`." }

      - alert: WeirmqChannelDown
        expr: weirmq_channel_up == 0 or weirmq_channel_falling_behind == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The channel {{ $labels.channel }} does not keep up; run `mq channels`." }

      - alert: WeirmqDiskBudget
        expr: weirmq_disk_bytes > 0.85 * weirmq_disk_budget_bytes
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.manager }} has used over 85% of its disk budget." }

      - alert: WeirmqSignInFailures
        expr: rate(weirmq_sign_in_failures_total[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "More than one sign-in a second fails; the log has their addresses." }
