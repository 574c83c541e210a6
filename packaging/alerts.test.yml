# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy broker raises nothing, even when a crash sets its books back
    interval: 1m
    input_series:
      - { series: 'up{job="weirmq"}', values: 1x30 }
      - { series: 'weirmq_alarms{kind="damage"}', values: 0x30 }
      - { series: 'weirmq_queue_shed_total{queue="q"}', values: 900x10 890x20 }
      - { series: 'weirmq_queue_refused_total{queue="q"}', values: 900x27 890x3 }
      - { series: 'weirmq_queue_depth_messages{queue="q"}', values: 70x30 }
      - { series: 'weirmq_queue_limit_messages{queue="q"}', values: 100x30 }
      - { series: 'weirmq_channel_up{channel="c"}', values: 1x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - name: a broker with every trouble raises every alert
    interval: 1m
    input_series:
      - { series: 'up{job="weirmq"}', values: 0x30 }
      - { series: 'weirmq_alarms{kind="damage"}', values: 1x30 }
      - { series: 'weirmq_alarms{kind="plan"}', values: 1x30 }
      - { series: 'weirmq_queue_lost_total{queue="q"}', values: 0+1x30 }
      - { series: 'weirmq_queue_refused_total{queue="q"}', values: 0+1x30 }
      - { series: 'weirmq_queue_shed_total{queue="q"}', values: 0+1x30 }
      - { series: 'weirmq_queue_depth_messages{queue="dead-letter"}', values: 90x30 }
      - { series: 'weirmq_queue_limit_messages{queue="dead-letter"}', values: 100x30 }
      - { series: 'weirmq_queue_outage_survival_seconds{queue="q"}', values: 400x30 }
      - { series: 'weirmq_queue_planned_outage_seconds{queue="q"}', values: 900x30 }
      - { series: 'weirmq_channel_up{channel="c"}', values: 0x30 }
      - { series: weirmq_disk_bytes, values: 90x30 }
      - { series: weirmq_disk_budget_bytes, values: 100x30 }
      - { series: weirmq_sign_in_failures_total, values: 0+120x30 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 30m
        exp_samples: [{ labels: "{}", value: 12 }]

  - name: a loss shows after a long outage
    interval: 1m
    input_series:
      - { series: 'weirmq_sessions_lost_total{manager="m"}', values: 0x5 _x40 500x5 }
    promql_expr_test:
      - { expr: count(ALERTS), eval_time: 48m, exp_samples: [{ labels: "{}", value: 1 }] }
