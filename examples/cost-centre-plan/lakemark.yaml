lake: ./lake

sources:
  drop: {type: files, path: ./incoming}

syncs:
  plan:
    source: drop
    object: COSTCENTER_PLAN*.csv
    key: [cost_center, period, currency]
    types: {amount: "decimal(15,2)"}
    measures: {amount: overwrite}
    activate: manual              # so that the inbound table can be looked at first

  plan_by_currency:               # a mart, fed from the change log of `plan`
    source: lake
    object: plan
    key: [currency]
    measures: {amount: sum}
