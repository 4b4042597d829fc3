openapi: 3.0.3
info:
  title: ibkit subnet manager
  version: "1"
  license: {name: MIT}
  description: |
    Reads and changes an InfiniBand subnet through its manager.

    **Credentials.** Every change needs a token or a client certificate; with a read-only one it gets 403. By default
    the server's own host can read without. Once the operator has set a credential, every route but `/healthz` and
    `/readyz` needs one. Requests from other hosts always need TLS and a credential.

    **Standbys.** A standby passes requests on to the master, and holds them for up to 10 s during a takeover. Only the
    probes, the metrics and the status are its own. If it does not know the master's URL or cannot get through, it answers
    from its own copy, which may lag behind, or else with 421.

    **Changes.** A change is answered once it is stored and the ports hold it. After 503, 504 or a broken connection
    it may or may not have been made. Every change to a partition is safe to repeat.

    **Lists** come in pages. Pass a page's `next` as `after` to get the one that follows.

    **Limits.** A body has at most 4 MiB, and headers 16 KiB. Headers must arrive within 10 s and the whole request
    within 30 s. A change waits for the fabric for 30 s by default. A response must be read within 30 s. At most 256
    event streams are open at once.

    Later versions may add fields to responses, and kinds of event. Unknown fields and query parameters in a
    request are refused.
servers:
  - url: http://127.0.0.1:9470
security:
  - token: []
paths:
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the manager runs and is not stuck. A degraded fabric or a store that is down does not count.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Probe"}
        "400": {$ref: "#/components/responses/Failure"}
        "503": {$ref: "#/components/responses/Failure"}
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether the manager is a master that has configured the subnet, or a standby that has read it.
      security: []
      parameters:
        - name: role
          in: query
          description: Accepts only a master, for a load balancer.
          schema: {type: string, enum: [master]}
      responses:
        "200": {$ref: "#/components/responses/Probe"}
        "400": {$ref: "#/components/responses/Failure"}
        "503": {$ref: "#/components/responses/Failure"}
  /openapi.yaml:
    get:
      operationId: getDescription
      summary: This file.
      responses:
        "200":
          description: The description.
          content: {application/yaml: {}}
        default: {$ref: "#/components/responses/Failure"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics, if the server was given any.
      responses:
        "200":
          description: The metrics.
          content: {text/plain: {}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/status:
    get:
      operationId: getStatus
      summary: The manager's role and the state of the subnet.
      parameters:
        - {name: of, in: query, description: Whose status it is., schema: {type: string, enum: [self, master], default: self}}
      responses:
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/problems:
    get:
      operationId: listProblems
      summary: What keeps the subnet from being up, or what only deserves a look.
      parameters:
        - {name: kind, in: query, schema: {type: string, enum: [problem, warning], default: problem}}
        - {name: of, in: query, description: Whose problems they are., schema: {type: string, enum: [self, master], default: master}}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/ProblemPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/events:
    get:
      operationId: streamEvents
      summary: The history as server-sent events, from now on or else from a given event or time.
      description: |
        Each has an `id`, its kind as `event`, and an Event as `data`. IDs hold across restarts and takeovers, so a client
        whose stream ends connects again with its last one. If events were missed, one of the kind `gap` comes first: read
        the state again. To miss nothing from the start, read the status and pass its `last_event`.
      parameters:
        - {name: after, in: query, description: "The ID of an event, or 0 for all.", schema: {type: string}}
        - {name: Last-Event-ID, in: header, description: Overrides `after`., schema: {type: string}}
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - $ref: "#/components/parameters/Kind"
        - $ref: "#/components/parameters/EventHost"
        - $ref: "#/components/parameters/InPartition"
      responses:
        "200":
          description: The stream. A comment is sent every 15 s.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/history:
    get:
      operationId: listHistory
      summary: What has happened, under this master and earlier ones, oldest first.
      description: It holds the latest 4 MiB of changes, and apart from them the latest 4 MiB of all else.
      parameters:
        - {name: after, in: query, description: "The ID of an event, such as the `next` of the page before, or 0 for all.", schema: {type: string}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - $ref: "#/components/parameters/Kind"
        - $ref: "#/components/parameters/EventHost"
        - $ref: "#/components/parameters/InPartition"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/EventPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/hosts:
    get:
      operationId: listHosts
      summary: The hosts in order of name, those that are absent too.
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/Type"
        - $ref: "#/components/parameters/State"
        - $ref: "#/components/parameters/InPartition"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/HostPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/hosts/{name}:
    get:
      operationId: getHost
      summary: A host's adapters, each with its switch and port, rate, partitions and health.
      parameters:
        - {name: name, in: path, required: true, description: "In any letter case, with or without its domain.", schema: {type: string}}
      responses:
        "200":
          description: The host.
          content: {application/json: {schema: {$ref: "#/components/schemas/Host"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/link-health:
    get:
      operationId: listLinkHealth
      summary: The verdicts of the master's latest round over all links, worst first. There are none before its first round.
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/HealthState"}}
        - {name: host, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/VerdictPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/findings:
    get:
      operationId: getFindings
      summary: What the doctor finds wrong with the fabric, and what to do about it.
      description: An examination reads the whole fabric, and takes some seconds. After a 504 it goes on, so ask again.
      parameters:
        - name: max_age_seconds
          in: query
          description: How old the findings may be before the fabric is examined again. Less than 10 counts as 10.
          schema: {type: integer, minimum: 0, default: 300}
      responses:
        "200":
          description: The findings.
          content: {application/json: {schema: {$ref: "#/components/schemas/Findings"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/drains:
    get:
      operationId: listDrains
      summary: The switches and cables that are to carry no traffic, each with its reason, age and progress.
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/DrainState"}}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/DrainPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/drains/{guid}:
    parameters:
      - $ref: "#/components/parameters/NodeGUID"
    put:
      operationId: drainSwitch
      summary: Moves all traffic off a switch, and answers when it has. Fails with 409 if hosts depend on it.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DrainRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: undrainSwitch
      summary: Puts a switch back into use.
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/drains/{guid}/{number}:
    parameters:
      - $ref: "#/components/parameters/NodeGUID"
      - $ref: "#/components/parameters/PortNumber"
    put:
      operationId: drainCable
      summary: Moves all traffic off a cable, which either end names. Fails with 409 if hosts depend on it.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DrainRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: undrainCable
      summary: Puts a cable back into use, whoever has drained it.
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/disabled-ports:
    get:
      operationId: listDisabledPorts
      summary: The ports that the manager keeps disabled.
      parameters:
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/DisabledPortPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/disabled-ports/{guid}/{number}:
    parameters:
      - $ref: "#/components/parameters/NodeGUID"
      - $ref: "#/components/parameters/PortNumber"
    put:
      operationId: disablePort
      summary: Takes a link down, and keeps it down through reboots and takeovers. A host's port stands for its switch's.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DisableRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: enablePort
      summary: Lets the link come up again, which takes some seconds.
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/batch:
    post:
      operationId: applyBatch
      summary: Changes many partitions at once, wholly or not at all. It is safe to repeat.
      description: |
        A port that leaves a partition gets no new key until all that leave it have lost theirs. It fails with 404 for an
        unknown host or partition, and with 409 for a host whose name is in doubt or that would be in two exclusive partitions.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/batch/try:
    post:
      operationId: tryBatch
      summary: Shows who would gain and lose a key through a batch, or why it would be refused. It changes nothing.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
      responses:
        "200":
          description: What it would do.
          content: {application/json: {schema: {$ref: "#/components/schemas/Proposal"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes:
    get:
      operationId: listNodes
      summary: The topology, as nodes with their ports and cables, in order of GUID. A filter also finds those that are absent.
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/Type"
        - $ref: "#/components/parameters/State"
        - $ref: "#/components/parameters/InPartition"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/NodePage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes/{guid}:
    parameters:
      - $ref: "#/components/parameters/NodeGUID"
    get:
      operationId: getNode
      summary: One node, which may be absent.
      responses:
        "200":
          description: The node.
          content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: forgetNode
      summary: Forgets an absent node, or the lost cables and the earlier names of one that is present. It changes no partition.
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/paths:
    get:
      operationId: listPaths
      summary: The paths between two ports, by port GUID, the preferred first. Ports that may not talk have none.
      parameters:
        - {name: from, in: query, required: true, schema: {$ref: "#/components/schemas/GUID"}}
        - {name: to, in: query, required: true, schema: {$ref: "#/components/schemas/GUID"}}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/PathPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/groups:
    get:
      operationId: listGroups
      summary: The multicast groups, in order of MGID.
      parameters:
        - $ref: "#/components/parameters/InPartition"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/GroupPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/groups/{mgid}/members:
    get:
      operationId: listGroupMembers
      summary: The members of a multicast group, in order of GUID.
      parameters:
        - {name: mgid, in: path, required: true, schema: {$ref: "#/components/schemas/GID"}}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/GroupMemberPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/partitions:
    get:
      operationId: listPartitions
      summary: The partitions without their members, in order of key.
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/PartitionSummaryPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/partitions/{key}:
    parameters:
      - $ref: "#/components/parameters/Key"
    get:
      operationId: getPartition
      summary: All of a partition.
      responses:
        "200":
          description: The partition.
          headers: {ETag: {$ref: "#/components/headers/ETag"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: putPartition
      summary: Creates or replaces a partition.
      description: Replacing one needs If-Match. Without it, a body that equals the partition only waits for the ports.
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - {name: If-None-Match, in: header, description: "`*` fails if the partition exists.", schema: {type: string}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "201": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: deletePartition
      summary: Deletes a partition. It needs If-Match. Deleting 0x7fff leaves every port a limited member of it.
      parameters:
        - $ref: "#/components/parameters/IfMatch"
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/partitions/{key}/members:
    get:
      operationId: listMembers
      summary: The last entry for each port or keyword of a partition, in order of `port`.
      parameters:
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/MemberPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/partitions/{key}/members/{port}:
    parameters:
      - $ref: "#/components/parameters/Key"
      - {name: port, in: path, required: true, schema: {$ref: "#/components/schemas/PortName"}}
      - $ref: "#/components/parameters/IfMatch"
    put:
      operationId: putMember
      summary: Adds or changes one member, and leaves the others as they are.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Member"}}}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: deleteMember
      summary: Removes one member, if it is there. Fails with 409 if a keyword would keep the port in the partition.
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/policy:
    get:
      operationId: getPolicy
      summary: The revision of the partition policy, whether it is held, and where this manager's file is not in force.
      responses:
        "200":
          description: The state of the policy.
          content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/policy/edits:
    get:
      operationId: listEdits
      summary: What edits have done to each partition, in order of key. All that is not listed comes from the file.
      parameters:
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/OriginPage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/policy/remedies/{remedy}:
    parameters:
      - name: remedy
        in: path
        required: true
        description: |
          `adopt` ends a hold with the edits after which the policy gives the ports what they hold. `apply` ends it by
          giving the ports this manager's file, with the edits that it knows. `drop` undoes edits, and ends no hold.
        schema: {type: string, enum: [adopt, apply, drop]}
      - name: key
        in: query
        description: Limits `drop` to one partition.
        schema: {$ref: "#/components/schemas/PKey"}
    get:
      operationId: proposeRemedy
      summary: Whom a remedy would admit and whom it would cut off. It changes nothing.
      responses:
        "200":
          description: The proposal.
          content: {application/json: {schema: {$ref: "#/components/schemas/Proposal"}}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: acceptRemedy
      summary: Carries a remedy out. Fails with 412 if it would now have another effect than the proposal showed.
      parameters:
        - {name: id, in: query, required: true, description: The `id` of the proposal., schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/handover:
    post:
      operationId: handOver
      summary: Makes a standby master. Fails with 409 if none can take over.
      parameters:
        - name: to
          in: query
          description: The port of the standby to try first. By default it is the best one.
          schema: {$ref: "#/components/schemas/GUID"}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/sweep:
    post:
      operationId: sweep
      summary: Reads the whole subnet, and puts right what is wrong.
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/protection:
    get:
      operationId: getProtection
      summary: Tells whether the fabric is protected with a secret, and which ports may run a manager. It shows no key.
      responses:
        "200":
          description: The protection.
          content:
            application/json:
              schema:
                type: object
                required: [protected, managers]
                properties:
                  protected: {type: boolean}
                  managers: {type: array, items: {$ref: "#/components/schemas/GUID"}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/protection/rotate:
    post:
      operationId: rotateSecret
      summary: Replaces the secret, and with it all derived keys. Fails with 409 if the fabric has none.
      parameters:
        - name: dismiss
          in: query
          description: The port of a manager that is not to get the new secret, and is no longer admitted.
          schema: {$ref: "#/components/schemas/GUID"}
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/rebalance:
    post:
      operationId: rebalance
      summary: Routes the subnet afresh, which may move traffic.
      responses:
        "200": {$ref: "#/components/responses/Confirmed"}
        "202": {$ref: "#/components/responses/Degraded"}
        default: {$ref: "#/components/responses/Failure"}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The token may also be the password of basic authentication. A client certificate serves instead, if the server has authorities for them.
  headers:
    ETag:
      description: The version of a partition. It depends on the content alone, so it holds across a failover.
      schema: {type: string}
  parameters:
    Key:
      {name: key, in: path, required: true, description: Its membership bit is ignored., schema: {$ref: "#/components/schemas/PKey"}}
    After:
      {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
    Limit:
      {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    NodeGUID:
      {name: guid, in: path, required: true, description: The GUID of a node or of one of its ports., schema: {$ref: "#/components/schemas/GUID"}}
    PortNumber:
      {name: number, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 255}}
    Name:
      {name: name, in: query, description: "A part of the name, in any letter case.", schema: {type: string}}
    Type:
      {name: type, in: query, description: "ca, switch or router.", schema: {type: string}}
    State:
      {name: state, in: query, schema: {$ref: "#/components/schemas/Condition"}}
    InPartition:
      {name: partition, in: query, schema: {$ref: "#/components/schemas/PKey"}}
    Since:
      {name: since, in: query, description: "A time as in RFC 3339, or how long ago it was, such as 12h.", schema: {type: string}}
    Until:
      {name: until, in: query, description: "The end of the period, in the same form.", schema: {type: string}}
    Kind:
      {name: kind, in: query, description: "Kinds of event, separated by commas.", explode: false, schema: {type: array, items: {type: string}}}
    EventHost:
      {name: host, in: query, schema: {type: string}}
    IfMatch:
      name: If-Match
      in: header
      description: The partition's ETag as it was read, or `*` for any. If it has changed, the request fails with 412.
      schema: {type: string}
  responses:
    Probe:
      description: It is.
      content:
        application/json:
          schema: {type: object, required: [role], properties: {role: {$ref: "#/components/schemas/Role"}}}
    Confirmed:
      description: Done. The change is stored, and every reachable port holds it.
      headers: {ETag: {$ref: "#/components/headers/ETag"}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}
    Degraded:
      description: In force, but some ports do not hold the change, or the store does not. The manager keeps trying.
      headers: {ETag: {$ref: "#/components/headers/ETag"}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}
    Failure:
      description: |
        | Status | `code` | Meaning |
        |---|---|---|
        | 400 | invalid | A parameter or the body is wrong, or the policy would be past its limits |
        | 401 | unauthorized | The credential is missing or wrong |
        | 403 | forbidden | The request may not come from there |
        | 404 | not-found | There is no such thing |
        | 405 | method-not-allowed | The route takes other methods |
        | 409 | conflict | The present state does not allow it |
        | 412 | changed | If-Match or If-None-Match failed, or a proposal is out of date |
        | 413 | too-large | The body is over the limit |
        | 421 | not-master | Ask `master`, if there is one |
        | 428 | needs-if-match | The change could undo someone else's |
        | 500 | internal | Anything else |
        | 503 | unavailable | The manager is starting or stopping |
        | 503 | store-unavailable | The change could not be stored, or the policy is held |
        | 504 | timeout | The change was not confirmed in time, and may yet take effect |
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Failure"}}}
  schemas:
    GUID: {type: string, pattern: "^0x[0-9a-f]{16}$", example: "0x0002c90300a1b2c3"}
    GID: {type: string, example: "ff12:401b:ffff::ffff:ffff"}
    PKey: {type: string, pattern: "^0x[0-9a-f]{4}$", example: "0x0010"}
    LID: {type: integer, minimum: 0, maximum: 65535}
    SL: {type: integer, minimum: 0, maximum: 15}
    QKey: {type: integer, format: int64, minimum: 0, maximum: 4294967295}
    MTU: {type: integer, enum: [256, 512, 1024, 2048, 4096], description: In bytes. A group's default is 2048.}
    Rate: {type: number, description: In Gb/s. A group's default is 10., example: 100}
    MTUCode: {type: integer, description: The protocol's code for `mtu`. In a request it counts for nothing.}
    RateCode: {type: integer, description: The protocol's code for `rate_gbps`. In a request it counts for nothing.}
    Exclusive: {type: boolean, description: A host can be in only one partition that has this.}
    Time: {type: string, format: date-time}
    Membership: {type: string, enum: [limited, full, both], description: Limited members can talk to full members only.}
    Condition:
      type: string
      description: "`degraded` means that an adapter is absent, or that a link is down, not Active, or in bad health. The links to its hosts do not count for a switch."
      enum: [up, degraded, absent]
    HealthState: {type: string, enum: [healthy, unknown, degraded, failing]}
    DrainState:
      type: string
      description: "`needed` means that it is in use since hosts have no other way, and `deferred` that the fabric cannot spare a cable which the manager would drain."
      enum: [moving, drained, needed, deferred]
    Role: {type: string, enum: [not-active, discovering, standby, master]}
    PortName:
      type: string
      description: A port GUID, which is often not the node's; or a keyword for all ports of a kind.
      pattern: "^(0x[0-9a-f]{16}|ALL|ALL_CAS|ALL_SWITCHES|ALL_ROUTERS|SELF)$"
    PortRef:
      type: object
      required: [node, number]
      properties:
        node: {$ref: "#/components/schemas/GUID"}
        number: {type: integer}
    Failure:
      type: object
      required: [status, code, title, detail]
      properties:
        status: {type: integer}
        code:
          type: string
          enum: [invalid, unauthorized, forbidden, not-found, method-not-allowed, conflict, changed, too-large,
                 not-master, needs-if-match, internal, unavailable, store-unavailable, timeout]
        title: {type: string}
        detail: {type: string}
        master: {$ref: "#/components/schemas/GUID"}
        master_url: {type: string, description: Only if the server was told it.}
    Status:
      type: object
      required: [self, role, reason, managers, configured, up, nodes, problems, warnings, last_event]
      properties:
        self: {$ref: "#/components/schemas/GUID"}
        role: {$ref: "#/components/schemas/Role"}
        reason: {type: string, description: Why the manager took its role.}
        master: {$ref: "#/components/schemas/GUID"}
        master_url: {type: string}
        managers:
          type: array
          description: The other managers, of any make.
          items:
            type: object
            required: [guid, role, priority]
            properties:
              guid: {$ref: "#/components/schemas/GUID"}
              role: {$ref: "#/components/schemas/Role"}
              priority: {type: integer, minimum: 0, maximum: 15}
        configured: {type: boolean, description: This manager is master and has been over the whole subnet.}
        up: {type: boolean, description: It is configured and has no problem.}
        engine: {type: string, description: What made the routes.}
        nodes: {type: integer}
        problems: {type: integer}
        warnings: {type: integer}
        policy: {$ref: "#/components/schemas/Policy"}
        last_event: {type: string, description: The ID of the last event before this status.}
    Problem:
      type: object
      required: [message]
      properties:
        message: {type: string}
        port: {$ref: "#/components/schemas/PortRef"}
    Outcome:
      type: object
      required: [confirmed, problems]
      properties:
        confirmed: {type: boolean}
        problems: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Problem"}}
        absent:
          type: array
          description: The partition's first members that are not on the fabric. They get their keys when they appear.
          maxItems: 100
          items: {$ref: "#/components/schemas/GUID"}
    Event:
      type: object
      required: [kind, message]
      properties:
        id: {type: string, description: It holds on every manager of the subnet. A `gap` has none.}
        sequence: {type: integer, format: int64, description: "The ID as a number. It rises, and not by one."}
        time: {$ref: "#/components/schemas/Time"}
        kind: {type: string, description: "Such as link-down, switch-restart, drained or partitions. A filter with an unknown kind is refused with the list."}
        message: {type: string}
        manager: {$ref: "#/components/schemas/GUID"}
        role: {$ref: "#/components/schemas/Role"}
        actors: {type: array, description: The credentials that asked for it., items: {type: string}}
        node: {$ref: "#/components/schemas/GUID"}
        port: {type: integer}
        links: {type: array, items: {$ref: "#/components/schemas/Link"}}
        hosts: {type: array, description: "Those whose links or memberships it is about.", items: {type: string}}
        partitions: {type: array, description: "Those that have changed, or that name the ports of its links.", items: {$ref: "#/components/schemas/PKey"}}
        policy: {$ref: "#/components/schemas/PolicyChange"}
        shortened: {type: boolean, description: One of its lists was too long to be kept whole.}
    Policy:
      type: object
      required: [revision, held, edited, warnings]
      properties:
        revision: {type: integer, format: int64, description: It rises with every change.}
        held: {type: boolean, description: "There may be a later policy, so ports get no keys that they have not been seen with."}
        edited: {type: integer, description: How many partitions have edits.}
        warnings: {type: array, items: {type: string}}
    Origin:
      type: object
      required: [key, in_file, created, removed, changed, written, dropped]
      properties:
        key: {$ref: "#/components/schemas/PKey"}
        in_file: {type: boolean, description: The file in force defines the partition.}
        created: {type: boolean, description: An edit has created it. It then takes nothing from the file.}
        removed: {type: boolean, description: An edit has removed it.}
        changed: {type: boolean, description: An edit has changed its settings.}
        written: {type: array, description: The members that edits have added or changed., items: {$ref: "#/components/schemas/Member"}}
        dropped: {type: array, description: The members that edits have removed., items: {$ref: "#/components/schemas/PortName"}}
    OriginPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Origin"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    Proposal:
      type: object
      required: [id, admitted, cut_off]
      properties:
        id: {type: string, description: It stands for the two lists.}
        admitted: {type: array, description: Those that would gain a key., items: {$ref: "#/components/schemas/Access"}}
        cut_off: {type: array, description: Those that would lose one., items: {$ref: "#/components/schemas/Access"}}
    Access:
      type: object
      required: [partition, port, membership, absent]
      properties:
        partition: {$ref: "#/components/schemas/PKey"}
        port: {$ref: "#/components/schemas/PortName"}
        host: {type: string}
        membership: {$ref: "#/components/schemas/Membership"}
        absent: {type: boolean, description: "It is a keyword, or a port that is not in use."}
    PolicyChange:
      type: object
      description: A change of the policy in force. Edits that arrive together are one change.
      required: [cause, revision, partitions]
      properties:
        cause: {type: string, description: "edit, file, merge, adopt, apply or drop."}
        actors: {type: array, items: {type: string}}
        revision: {type: integer, format: int64}
        partitions: {type: array, items: {$ref: "#/components/schemas/PartitionChange"}}
    PartitionChange:
      type: object
      required: [key, name]
      properties:
        key: {$ref: "#/components/schemas/PKey"}
        name: {type: string}
        created: {type: boolean}
        removed: {type: boolean}
        changed: {type: boolean, description: Its settings have changed.}
        written: {type: array, description: "The members that are new or different, as partitions.conf has them.", items: {type: string}}
        dropped: {type: array, items: {type: string}}
    Link:
      type: object
      required: [ends, up]
      properties:
        ends: {type: array, minItems: 2, maxItems: 2, items: {$ref: "#/components/schemas/End"}}
        up: {type: boolean}
        width: {type: string}
        speed: {type: string}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
    End:
      type: object
      description: One end of a cable, or with the number 0 a whole switch.
      required: [node, number, name]
      properties:
        node: {$ref: "#/components/schemas/GUID"}
        number: {type: integer}
        type: {type: string}
        guid: {$ref: "#/components/schemas/GUID"}
        name: {type: string}
        host: {type: string}
    Host:
      type: object
      required: [name, state, adapters]
      properties:
        name: {type: string}
        state: {$ref: "#/components/schemas/Condition"}
        doubt: {type: string, description: Why the adapters may not be those of one whole machine. A batch then refuses the name.}
        adapters: {type: array, items: {$ref: "#/components/schemas/Node"}}
    Node:
      type: object
      required: [guid, type, description, name, state, ports]
      properties:
        guid: {$ref: "#/components/schemas/GUID"}
        type: {type: string, example: switch}
        description: {type: string, description: As the node's owner set it. Control characters are escaped.}
        name: {type: string, description: "That of the node name map, or else the latest description that named a host, or else the description."}
        host: {type: string}
        state: {$ref: "#/components/schemas/Condition"}
        last_seen: {$ref: "#/components/schemas/Time"}
        ports: {type: array, items: {$ref: "#/components/schemas/Port"}}
    Port:
      type: object
      required: [number]
      properties:
        number: {type: integer}
        guid: {$ref: "#/components/schemas/GUID"}
        lid: {$ref: "#/components/schemas/LID"}
        lmc: {type: integer}
        state: {type: string}
        link: {type: string, enum: [up, down, disabled], description: "`down` means that the cable is pulled or broken, or that the far device is off."}
        peer: {$ref: "#/components/schemas/End"}
        width: {type: string}
        speed: {type: string}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        rate_code: {$ref: "#/components/schemas/RateCode"}
        mtu: {$ref: "#/components/schemas/MTU"}
        mtu_code: {$ref: "#/components/schemas/MTUCode"}
        last_seen: {$ref: "#/components/schemas/Sighting"}
        health: {$ref: "#/components/schemas/Health"}
        partitions: {type: array, items: {$ref: "#/components/schemas/Seat"}}
    Sighting:
      type: object
      description: The cable that a port had last, and when it was found missing.
      required: [time, peer]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        peer: {$ref: "#/components/schemas/End"}
        width: {type: string}
        speed: {type: string}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        rate_code: {$ref: "#/components/schemas/RateCode"}
    Seat:
      type: object
      description: A port's place in a partition.
      required: [key, name, membership]
      properties:
        key: {$ref: "#/components/schemas/PKey"}
        name: {type: string}
        membership: {$ref: "#/components/schemas/Membership"}
        index0: {type: boolean}
        exclusive: {$ref: "#/components/schemas/Exclusive"}
    Health:
      type: object
      required: [state, evidence]
      properties:
        state: {$ref: "#/components/schemas/HealthState"}
        evidence: {type: array, items: {$ref: "#/components/schemas/Evidence"}}
    Evidence:
      type: object
      required: [symptom, state, text]
      properties:
        symptom: {type: string, example: rising-errors}
        state: {$ref: "#/components/schemas/HealthState"}
        port: {$ref: "#/components/schemas/PortRef"}
        text: {type: string}
    Verdict:
      type: object
      required: [time, state, evidence, ends]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        state: {$ref: "#/components/schemas/HealthState"}
        evidence: {type: array, items: {$ref: "#/components/schemas/Evidence"}}
        ends: {type: array, minItems: 2, maxItems: 2, items: {$ref: "#/components/schemas/JudgedEnd"}}
    JudgedEnd:
      type: object
      description: One end of a link, with the bit error rates at which it receives.
      required: [port]
      properties:
        port: {$ref: "#/components/schemas/End"}
        serial: {type: string, description: That of the cable or transceiver.}
        raw_rate: {type: number, format: double}
        effective_rate: {type: number, format: double}
        symbol_rate: {type: number, format: double}
    Findings:
      type: object
      required: [time, healthy, findings]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        healthy: {type: boolean, description: No finding is a fault.}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
    Finding:
      type: object
      required: [check, fault, summary, remedy, details, total]
      properties:
        check: {type: string, example: link-degraded}
        fault: {type: boolean, description: Otherwise it is advice.}
        summary: {type: string}
        remedy: {type: string}
        details: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Problem"}}
        total: {$ref: "#/components/schemas/Total"}
    DrainRequest:
      type: object
      properties:
        reason: {type: string, maxLength: 1024}
        for_seconds: {type: integer, minimum: 0, description: Ends the drain after that time. By default it lasts until it is undone.}
    Drain:
      type: object
      required: [target, reason, since, age_seconds, cause, state, routes, groups]
      properties:
        target: {$ref: "#/components/schemas/End"}
        peer: {$ref: "#/components/schemas/End"}
        reason: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        age_seconds: {type: integer, format: int64}
        cause: {type: string, description: "requested, or the manager's own: flapping, error-traps or failing."}
        expires: {$ref: "#/components/schemas/Time"}
        state: {$ref: "#/components/schemas/DrainState"}
        obstacle: {type: string, description: Why the traffic does not move off.}
        routes: {type: integer, format: int64, description: How many routes between hosts still use it.}
        groups: {type: integer, description: How many multicast trees still use it.}
    DisableRequest:
      type: object
      properties:
        reason: {type: string, maxLength: 1024}
    DisabledPort:
      type: object
      required: [target, reason, since, age_seconds, down]
      properties:
        target: {$ref: "#/components/schemas/End"}
        peer: {$ref: "#/components/schemas/End"}
        reason: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        age_seconds: {type: integer, format: int64}
        down: {type: boolean, description: The port was disabled when it was last read.}
    Path:
      type: object
      required: [slid, dlid, pkey, sl, mtu, rate_gbps, hops]
      properties:
        slid: {$ref: "#/components/schemas/LID"}
        dlid: {$ref: "#/components/schemas/LID"}
        pkey: {$ref: "#/components/schemas/PKey"}
        sl: {$ref: "#/components/schemas/SL"}
        mtu: {$ref: "#/components/schemas/MTU"}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        mtu_code: {$ref: "#/components/schemas/MTUCode"}
        rate_code: {$ref: "#/components/schemas/RateCode"}
        hops: {type: array, description: The port by which a packet leaves each node., items: {$ref: "#/components/schemas/PortRef"}}
    Group:
      type: object
      required: [mgid, mlid, qkey, pkey, sl, mtu, rate_gbps, permanent, member_count]
      properties:
        mgid: {$ref: "#/components/schemas/GID"}
        mlid: {$ref: "#/components/schemas/LID"}
        qkey: {$ref: "#/components/schemas/QKey"}
        pkey: {$ref: "#/components/schemas/PKey"}
        sl: {$ref: "#/components/schemas/SL"}
        mtu: {$ref: "#/components/schemas/MTU"}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        mtu_code: {$ref: "#/components/schemas/MTUCode"}
        rate_code: {$ref: "#/components/schemas/RateCode"}
        permanent: {type: boolean, description: A partition defines it.}
        member_count: {type: integer}
    GroupMember:
      type: object
      required: [guid, port, join_state]
      properties:
        guid: {$ref: "#/components/schemas/GUID"}
        port: {$ref: "#/components/schemas/GUID"}
        join_state: {type: integer, description: "The sum of 1 full, 2 non-member, 4 send-only and 8 send-only full."}
    PartitionSummary:
      type: object
      required: [key, name, sl, ipoib, member_count]
      properties:
        key: {$ref: "#/components/schemas/PKey"}
        name: {type: string}
        sl: {$ref: "#/components/schemas/SL"}
        exclusive: {$ref: "#/components/schemas/Exclusive"}
        ipoib: {type: boolean}
        mtu: {$ref: "#/components/schemas/MTU"}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        mtu_code: {$ref: "#/components/schemas/MTUCode"}
        rate_code: {$ref: "#/components/schemas/RateCode"}
        member_count: {type: integer}
    Partition:
      type: object
      properties:
        key: {$ref: "#/components/schemas/PKey"}
        name: {type: string, maxLength: 255, description: "For people. It has none of = , : ; #"}
        sl: {$ref: "#/components/schemas/SL"}
        exclusive: {$ref: "#/components/schemas/Exclusive"}
        ipoib: {type: boolean, description: "Creates the broadcast group that IP needs, with `mtu` and `rate_gbps`."}
        mtu: {$ref: "#/components/schemas/MTU"}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        mtu_code: {$ref: "#/components/schemas/MTUCode"}
        rate_code: {$ref: "#/components/schemas/RateCode"}
        members: {type: array, description: The last entry that covers a port decides., items: {$ref: "#/components/schemas/Member"}}
        groups: {type: array, items: {$ref: "#/components/schemas/FixedGroup"}}
    FixedGroup:
      type: object
      description: A further multicast group of a partition, which exists even with no member.
      required: [mgid]
      properties:
        mgid: {$ref: "#/components/schemas/GID"}
        sl: {$ref: "#/components/schemas/SL"}
        mtu: {$ref: "#/components/schemas/MTU"}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        qkey: {$ref: "#/components/schemas/QKey"}
        traffic_class: {type: integer, minimum: 0, maximum: 255}
        flow_label: {type: integer, minimum: 0, maximum: 1048575}
    Batch:
      type: object
      required: [edits]
      properties:
        edits: {type: array, description: They are made in order., items: {$ref: "#/components/schemas/PartitionEdit"}}
        expect: {type: string, description: The `id` of a trial. The batch then fails with 412 if others would now gain or lose a key.}
    PartitionEdit:
      type: object
      description: What a batch does to one partition. It is done in the order `settings`, `remove`, `add`, `delete`.
      required: [key]
      properties:
        key: {$ref: "#/components/schemas/PKey"}
        settings: {$ref: "#/components/schemas/PartitionSettings"}
        remove: {$ref: "#/components/schemas/Removal"}
        add: {$ref: "#/components/schemas/Addition"}
        delete: {type: boolean, description: "Deletes the partition, which must have no members left."}
    PartitionSettings:
      type: object
      description: Creates the partition, or else replaces all of it but its members.
      properties:
        name: {type: string, maxLength: 255}
        sl: {$ref: "#/components/schemas/SL"}
        exclusive: {$ref: "#/components/schemas/Exclusive"}
        ipoib: {type: boolean}
        mtu: {$ref: "#/components/schemas/MTU"}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        groups: {type: array, items: {$ref: "#/components/schemas/FixedGroup"}}
    Removal:
      type: object
      description: A host stands for all its ports, those of absent adapters too.
      properties:
        hosts: {type: array, items: {type: string}}
        ports: {type: array, items: {$ref: "#/components/schemas/GUID"}}
    Addition:
      type: object
      required: [membership]
      properties:
        hosts: {type: array, items: {type: string}}
        ports: {type: array, items: {$ref: "#/components/schemas/GUID"}}
        membership: {$ref: "#/components/schemas/Membership"}
        index0: {type: boolean, description: Puts the key first in each port's table. Only one partition of a port can have this.}
    Member:
      type: object
      description: "`port` may be left out where the path gives it."
      properties:
        port: {$ref: "#/components/schemas/PortName"}
        membership:
          type: string
          description: Limited members can talk to full members only.
          enum: [limited, full, both]
          default: limited
        index0: {type: boolean, description: Puts the key first in the port's table.}
    Total: {type: integer, description: The length of the whole list.}
    Next: {type: string, description: Absent from the last page.}
    ProblemPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    NodePage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Node"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    PathPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Path"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    GroupPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Group"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    GroupMemberPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/GroupMember"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    PartitionSummaryPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/PartitionSummary"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    MemberPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Member"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    HostPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Host"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    VerdictPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Verdict"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    DrainPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Drain"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    DisabledPortPage:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/DisabledPort"}}
        total: {$ref: "#/components/schemas/Total"}
        next: {$ref: "#/components/schemas/Next"}
    EventPage:
      type: object
      required: [items, total, missed]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Event"}}
        total: {type: integer, description: How many there are from this page on.}
        next: {$ref: "#/components/schemas/Next"}
        missed: {type: boolean, description: Events since `after` may have been dropped.}
