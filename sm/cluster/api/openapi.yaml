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
      summary: Server-sent events, from now on or after a given one.
      description: |
        Each has an `id`, its kind as `event`, and an Event as `data`. The manager keeps the last 4,096. If some were
        missed, or the ID is that of another manager or an earlier run, an event of the kind `gap` comes first: read
        the state again. To miss nothing from the start, read the status and pass its `last_event`.
      parameters:
        - {name: after, in: query, schema: {type: string}}
        - {name: Last-Event-ID, in: header, description: Overrides `after`., schema: {type: string}}
      responses:
        "200":
          description: The stream. A comment is sent every 15 s.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes:
    get:
      operationId: listNodes
      summary: The topology, as nodes with their ports and cables, in order of GUID.
      parameters:
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/NodePage"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes/{guid}:
    get:
      operationId: getNode
      summary: One node.
      parameters:
        - {name: guid, in: path, required: true, schema: {$ref: "#/components/schemas/GUID"}}
      responses:
        "200":
          description: The node.
          content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}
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
        kind:
          type: string
          description: role, alarm, up, degraded, link-up, link-down, link-damped, trap, partitions or gap.
        message: {type: string}
        sequence: {type: integer, format: int64}
        time: {type: string, format: date-time}
        role: {$ref: "#/components/schemas/Role"}
        node: {$ref: "#/components/schemas/GUID"}
        port: {type: integer}
        policy: {$ref: "#/components/schemas/PolicyChange"}
    Policy:
      type: object
      required: [revision, held, edited, warnings]
      properties:
        revision: {type: integer, format: int64, description: It rises with every change.}
        held: {type: boolean, description: "There may be a later policy, so ports get no keys that they have not been seen with."}
        edited: {type: integer, description: How many partitions have edits.}
        warnings: {type: array, items: {type: string}}
    PolicyChange:
      type: object
      description: A change of the policy in force. Edits that arrive together are one change.
      required: [cause, revision, partitions]
      properties:
        cause: {type: string, description: "edit, file, merge, adopt, apply or drop."}
        actors: {type: array, description: Who asked for it., items: {type: string}}
        revision: {type: integer, format: int64}
        partitions:
          type: array
          items:
            type: object
            required: [key, name]
            properties:
              key: {$ref: "#/components/schemas/PKey"}
              name: {type: string}
              created: {type: boolean}
              removed: {type: boolean}
              changed: {type: boolean, description: Its settings have changed.}
              written: {type: array, description: "The members that are new or different, as partitions.conf has them.", items: {type: string}}
              dropped: {type: array, description: The members that are gone., items: {type: string}}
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
        membership: {type: string, enum: [limited, full, both]}
        absent: {type: boolean, description: "It is a keyword, or a port that is not in use."}
    Node:
      type: object
      required: [guid, type, description, ports]
      properties:
        guid: {$ref: "#/components/schemas/GUID"}
        type: {type: string, example: switch}
        description: {type: string, description: As the node's owner set it. Control characters are escaped.}
        ports:
          type: array
          items:
            type: object
            required: [number]
            properties:
              number: {type: integer}
              guid: {$ref: "#/components/schemas/GUID"}
              lid: {$ref: "#/components/schemas/LID"}
              lmc: {type: integer}
              state: {type: string}
              width: {type: string}
              speed: {type: string}
              peer: {$ref: "#/components/schemas/PortRef"}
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
        ipoib: {type: boolean}
        mtu: {$ref: "#/components/schemas/MTU"}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        member_count: {type: integer}
    Partition:
      type: object
      properties:
        key: {$ref: "#/components/schemas/PKey"}
        name: {type: string, maxLength: 255, description: "For people. It has none of = , : ; #"}
        sl: {$ref: "#/components/schemas/SL"}
        ipoib: {type: boolean, description: "Creates the broadcast group that IP needs, with `mtu` and `rate_gbps`."}
        mtu: {$ref: "#/components/schemas/MTU"}
        rate_gbps: {$ref: "#/components/schemas/Rate"}
        members: {type: array, description: The last entry that covers a port decides., items: {$ref: "#/components/schemas/Member"}}
        groups:
          type: array
          description: Further multicast groups, which exist even with no member.
          items:
            type: object
            required: [mgid]
            properties:
              mgid: {$ref: "#/components/schemas/GID"}
              sl: {$ref: "#/components/schemas/SL"}
              mtu: {$ref: "#/components/schemas/MTU"}
              rate_gbps: {$ref: "#/components/schemas/Rate"}
              qkey: {$ref: "#/components/schemas/QKey"}
              traffic_class: {type: integer, minimum: 0, maximum: 255}
              flow_label: {type: integer, minimum: 0, maximum: 1048575}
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
