overlay: 1.0.0
info: {title: What the Go client needs beyond the description, version: "1"}
actions:
  - description: An optional parameter is a pointer, or it would be sent empty.
    target: $..[?(@.in == 'query' || @.in == 'header')]
    update: {x-go-type-skip-optional-pointer: false}
  - description: Settings that are all defaults differ from none.
    target: $.components.schemas.PartitionSettings
    update: {x-go-type-skip-optional-pointer: false}
