# What hand-written documents hold: shared parts, 3.0's own keywords, poor ids and broken operations.
openapi: 3.0.3
info: {title: Awkward, version: "1"}
servers: [{url: /never-used}]
paths:
  /pets/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
      - {name: view, in: query, schema: {type: integer}}
    get:
      parameters:
        - {name: view, in: query, schema: {type: string, enum: [short, long]}}
        - {name: id, in: query, schema: {type: string}}
      responses: {200: {description: A pet.}}
    put:
      operationId: pets.replace
      requestBody: {$ref: "#/components/requestBodies/Pet"}
  /pets:
    post:
      operationId: add pet
      requestBody: {$ref: "#/components/requestBodies/Pet"}
  /v1/owners: {get: {operationId: list}}
  /v2/owners: {get: {operationId: list}}
  /v3/owners: {get: {operationId: 3rd-list}}
  /long/a: {get: {operationId: an_operation_id_that_runs_on_well_past_the_sixty_four_characters_allowed_a}}
  /long/b: {get: {operationId: an_operation_id_that_runs_on_well_past_the_sixty_four_characters_allowed_b}}
  /notes/{id}:
    put:
      operationId: put_note
      parameters: [$ref: "#/components/parameters/Id"]
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, properties: {id: {type: string}}}}
    post:
      operationId: post_text
      parameters: [$ref: "#/components/parameters/Id"]
      requestBody: {required: true, content: {text/plain: {schema: {type: string}}}}
  /broken/{id}:
    get: {operationId: no_parameter}
    put:
      operationId: dangling
      parameters: [$ref: "#/components/parameters/Nothing"]
    post:
      operationId: in_another_file
      parameters: [$ref: "#/components/parameters/Id"]
      requestBody: {content: {application/json: {schema: {$ref: "other.yaml#/Pet"}}}}
    patch:
      operationId: only_binary
      parameters: [$ref: "#/components/parameters/Id"]
      requestBody: {content: {image/png: {}}}
    delete:
      operationId: bad_schema
      parameters: [{name: id, in: path, schema: {type: whole}}]
    options:
      operationId: circular
      parameters: [$ref: "#/components/parameters/Circle"]
components:
  parameters:
    Id: {name: id, in: path, required: true, description: The number., schema: {type: integer}}
    Circle: {$ref: "#/components/parameters/Circle"}
  requestBodies:
    Pet:
      required: true
      content:
        application/xml: {schema: {$ref: "#/components/schemas/Pet"}}
        application/json: {schema: {$ref: "#/components/schemas/Pet"}}
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string, example: Rex}
        nickname: {type: string, nullable: true}
        weight: {type: number, minimum: 0, exclusiveMinimum: true}
        owner: {$ref: "#/components/schemas/Owner"}
    Owner:
      allOf:
        - {type: object, required: [email], properties: {email: {type: string}}}
        - {type: object, properties: {pets: {type: array, items: {$ref: "#/components/schemas/Pet"}}}}
    Unused: {type: object}
