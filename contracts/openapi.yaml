openapi: 3.1.0
info:
  title: MiroFish HTTP API
  version: '1'
  description: |
    What a correct MiroFish backend accepts and answers, and what its web UI reads.

    - Any object may hold more fields than are listed.
    - A field of an answer is required only if the web UI reads it from that route.
    - An answer with `success: false` is a `Failure`, whatever its status.
    - A client's mistake gets a 4xx. An id that names nothing gets a 404.
    - Values that a model wrote, such as a configuration's numbers, have no type here.

    `x-fuzz` narrows the values that the suite sends. It puts no limit on a stack.
    `x-read-only` marks a POST that changes nothing.
    `x-needs` says what must exist first, where the operation's ids do not say it.
  license: {name: MIT, identifier: MIT}

paths:
  /health:
    get:
      operationId: health
      summary: Whether the backend is up.
      responses:
        '200':
          description: It is up.
          content:
            application/json:
              schema: {type: object, properties: {status: {type: string}}}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/ontology/generate:
    post:
      operationId: upload
      summary: Create a project from documents and a request, and derive its ontology.
      requestBody: {$ref: '#/components/requestBodies/Upload'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [project_id, ontology]
                    properties:
                      project_id: {$ref: '#/components/schemas/Id'}
                      ontology: {$ref: '#/components/schemas/Ontology'}
                      files: {type: array, items: {$ref: '#/components/schemas/File'}}
          links:
            getProject:
              operationId: getProject
              parameters: {project_id: '$response.body#/data/project_id'}
            buildGraph:
              operationId: buildGraph
              requestBody: {project_id: '$response.body#/data/project_id'}
            resetProject:
              operationId: resetProject
              parameters: {project_id: '$response.body#/data/project_id'}
            deleteProject:
              operationId: deleteProject
              parameters: {project_id: '$response.body#/data/project_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/project/list:
    get:
      operationId: listProjects
      summary: List projects.
      parameters:
        - $ref: '#/components/parameters/limit'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/project/{project_id}:
    get:
      operationId: getProject
      summary: Read a project.
      parameters:
        - $ref: '#/components/parameters/project_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Project'}}
          links:
            getGraph:
              operationId: getGraph
              parameters: {graph_id: '$response.body#/data/graph_id'}
            createSimulation:
              operationId: createSimulation
              requestBody: {project_id: '$response.body#/data/project_id'}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteProject
      summary: Delete a project and its documents.
      parameters:
        - $ref: '#/components/parameters/project_id'
      responses:
        '200': {$ref: '#/components/responses/Unread'}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/project/{project_id}/reset:
    post:
      operationId: resetProject
      summary: Detach the graph from a project, so that it can be built again.
      parameters:
        - $ref: '#/components/parameters/project_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
          links:
            buildGraph:
              operationId: buildGraph
              requestBody: {project_id: '$response.body#/data/project_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/build:
    post:
      operationId: buildGraph
      summary: Start the job that builds a project's graph.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [project_id]
              properties:
                project_id: {$ref: '#/components/schemas/Id'}
                graph_name: {type: string}
                chunk_size: {type: integer, minimum: 1, x-fuzz: {minimum: 400, maximum: 5000}}
                chunk_overlap: {type: integer, minimum: 0, x-fuzz: {maximum: 50}}
                force: {type: boolean}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [task_id]
                    properties:
                      task_id: {$ref: '#/components/schemas/Id'}
                      project_id: {$ref: '#/components/schemas/Id'}
          links:
            getTask:
              operationId: getTask
              parameters: {task_id: '$response.body#/data/task_id'}
            getProject:
              operationId: getProject
              parameters: {project_id: '$response.body#/data/project_id'}
            createSimulation:
              operationId: createSimulation
              requestBody: {project_id: '$response.body#/data/project_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/task/{task_id}:
    get:
      operationId: getTask
      summary: Read a job.
      parameters:
        - $ref: '#/components/parameters/task_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Task'}}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/tasks:
    get:
      operationId: listTasks
      summary: List jobs.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/data/{graph_id}:
    get:
      operationId: getGraph
      summary: Read a graph's nodes and edges.
      parameters:
        - $ref: '#/components/parameters/graph_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Graph'}}
          links:
            listEntities:
              operationId: listEntities
              parameters: {graph_id: '$response.body#/data/graph_id'}
            getEntity:
              operationId: getEntity
              parameters: {graph_id: '$response.body#/data/graph_id', entity_uuid: '$response.body#/data/nodes/0/uuid'}
            searchGraph:
              operationId: searchGraph
              requestBody: {graph_id: '$response.body#/data/graph_id'}
            graphStatistics:
              operationId: graphStatistics
              requestBody: {graph_id: '$response.body#/data/graph_id'}
            deleteGraph:
              operationId: deleteGraph
              parameters: {graph_id: '$response.body#/data/graph_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/graph/delete/{graph_id}:
    delete:
      operationId: deleteGraph
      summary: Delete a graph.
      parameters:
        - $ref: '#/components/parameters/graph_id'
      responses:
        '200': {$ref: '#/components/responses/Unread'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/entities/{graph_id}:
    get:
      operationId: listEntities
      summary: List the entities that can become agents.
      parameters:
        - $ref: '#/components/parameters/graph_id'
        - $ref: '#/components/parameters/entity_types'
        - $ref: '#/components/parameters/enrich'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      entities: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/entities/{graph_id}/{entity_uuid}:
    get:
      operationId: getEntity
      summary: Read an entity and its neighbours.
      parameters:
        - $ref: '#/components/parameters/graph_id'
        - $ref: '#/components/parameters/entity_uuid'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/entities/{graph_id}/by-type/{entity_type}:
    get:
      operationId: listEntitiesOfType
      summary: List the entities of one type.
      parameters:
        - $ref: '#/components/parameters/graph_id'
        - $ref: '#/components/parameters/entity_type'
        - $ref: '#/components/parameters/enrich'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      entities: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/create:
    post:
      operationId: createSimulation
      summary: Create a simulation on a built project.
      x-needs: graph
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [project_id]
              properties:
                project_id: {$ref: '#/components/schemas/Id'}
                graph_id: {$ref: '#/components/schemas/OptionalId'}
                enable_twitter: {type: boolean}
                enable_reddit: {type: boolean}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [simulation_id]
                    properties:
                      simulation_id: {$ref: '#/components/schemas/Id'}
          links:
            getSimulation:
              operationId: getSimulation
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
            prepare:
              operationId: prepare
              requestBody: {simulation_id: '$response.body#/data/simulation_id'}
            prepareStatus:
              operationId: prepareStatus
              requestBody: {simulation_id: '$response.body#/data/simulation_id'}
            getRunStatus:
              operationId: getRunStatus
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
            getConfigSoFar:
              operationId: getConfigSoFar
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
            checkReport:
              operationId: checkReport
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/prepare:
    post:
      operationId: prepare
      summary: Start the job that writes profiles and a configuration, unless they exist.
      x-needs: simulation
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                entity_types: {$ref: '#/components/schemas/EntityTypes'}
                use_llm_for_profiles: {type: boolean}
                parallel_profile_count: {type: integer, minimum: 1, x-fuzz: {maximum: 5}}
                force_regenerate: {type: boolean}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    properties:
                      simulation_id: {$ref: '#/components/schemas/Id'}
                      task_id: {$ref: '#/components/schemas/OptionalId'}
                      status: {$ref: '#/components/schemas/JobStatus'}
                      already_prepared: {type: boolean}
                      expected_entities_count: {type: [integer, 'null']}
                      entity_types: {type: array}
          links:
            prepareStatus:
              operationId: prepareStatus
              requestBody: {simulation_id: '$response.body#/data/simulation_id', task_id: '$response.body#/data/task_id'}
            getProfiles:
              operationId: getProfiles
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
            getConfig:
              operationId: getConfig
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
            start:
              operationId: start
              requestBody: {simulation_id: '$response.body#/data/simulation_id'}
            generateReport:
              operationId: generateReport
              requestBody: {simulation_id: '$response.body#/data/simulation_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/prepare/status:
    post:
      operationId: prepareStatus
      summary: Read the progress of preparation.
      x-read-only: true
      requestBody: {$ref: '#/components/requestBodies/JobQuery'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Progress'}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/list:
    get:
      operationId: listSimulations
      summary: List simulations.
      parameters:
        - $ref: '#/components/parameters/project_filter'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/history:
    get:
      operationId: listHistory
      summary: List simulations with what the home page shows of each.
      parameters:
        - $ref: '#/components/parameters/limit'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data: {type: array, items: {$ref: '#/components/schemas/PastSimulation'}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}:
    get:
      operationId: getSimulation
      summary: Read a simulation.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Simulation'}}
          links:
            getProject:
              operationId: getProject
              parameters: {project_id: '$response.body#/data/project_id'}
            getGraph:
              operationId: getGraph
              parameters: {graph_id: '$response.body#/data/graph_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/profiles:
    get:
      operationId: getProfiles
      summary: Read the agents' profiles.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
        - $ref: '#/components/parameters/platform'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/profiles/realtime:
    get:
      operationId: getProfilesSoFar
      summary: Read the profiles written so far.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
        - $ref: '#/components/parameters/platform'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Profiles'}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/config:
    get:
      operationId: getConfig
      summary: Read the configuration.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [time_config]
                    properties:
                      time_config: {type: object, required: [minutes_per_round]}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/config/realtime:
    get:
      operationId: getConfigSoFar
      summary: Read the configuration, if it is written yet.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [config_generated]
                    properties:
                      config_generated: {type: boolean}
                      config: {anyOf: [{$ref: '#/components/schemas/Config'}, {type: 'null'}]}
                      generation_stage: {$ref: '#/components/schemas/OptionalText'}
                      summary: {type: [object, 'null']}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/config/download:
    get:
      operationId: downloadConfig
      summary: Download the configuration.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
      responses:
        '200': {$ref: '#/components/responses/Download'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/script/{script_name}/download:
    get:
      operationId: downloadScript
      summary: Download a runner script.
      parameters:
        - $ref: '#/components/parameters/script_name'
      responses:
        '200': {$ref: '#/components/responses/Download'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/generate-profiles:
    post:
      operationId: generateProfiles
      summary: Write profiles for a graph without creating a simulation.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [graph_id]
              properties:
                graph_id: {$ref: '#/components/schemas/Id'}
                entity_types: {$ref: '#/components/schemas/EntityTypes'}
                use_llm: {type: boolean}
                platform: {$ref: '#/components/schemas/Platform'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/start:
    post:
      operationId: start
      summary: Start a run of a prepared simulation.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                platform: {type: string, enum: [parallel, twitter, reddit]}
                max_rounds: {type: [integer, 'null'], minimum: 1}
                enable_graph_memory_update: {type: boolean}
                force: {type: boolean}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/RunState'}}
          links:
            getRunStatus:
              operationId: getRunStatus
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
            stop:
              operationId: stop
              requestBody: {simulation_id: '$response.body#/data/simulation_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/stop:
    post:
      operationId: stop
      summary: Halt a run.
      x-needs: started
      requestBody: {$ref: '#/components/requestBodies/SimulationOnly'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Done'
          links:
            getRunStatus:
              operationId: getRunStatus
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/run-status:
    get:
      operationId: getRunStatus
      summary: Read a run's status and counters.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/RunState', required: [runner_status]}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/run-status/detail:
    get:
      operationId: getRunDetail
      summary: Read a run's status with every action.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
        - $ref: '#/components/parameters/platform'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [all_actions]
                    properties:
                      all_actions: {type: array, items: {$ref: '#/components/schemas/Action'}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/actions:
    get:
      operationId: listActions
      summary: List the agents' actions.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/platform'
        - $ref: '#/components/parameters/agent_id'
        - $ref: '#/components/parameters/round_num'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      actions: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/timeline:
    get:
      operationId: getTimeline
      summary: Count actions by round.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
        - $ref: '#/components/parameters/start_round'
        - $ref: '#/components/parameters/end_round'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      timeline: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/agent-stats:
    get:
      operationId: getAgentStats
      summary: Count actions by agent.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      stats: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/posts:
    get:
      operationId: listPosts
      summary: List posts.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
        - $ref: '#/components/parameters/platform'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      posts: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/{simulation_id}/comments:
    get:
      operationId: listComments
      summary: List comments.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
        - $ref: '#/components/parameters/post_id'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      comments: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/interview:
    post:
      operationId: interview
      summary: Put a question to one agent of a live environment.
      x-needs: run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id, agent_id, prompt]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                agent_id: {$ref: '#/components/schemas/AgentId'}
                prompt: {$ref: '#/components/schemas/Words'}
                platform: {$ref: '#/components/schemas/OptionalPlatform'}
                timeout: {$ref: '#/components/schemas/Timeout'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/interview/batch:
    post:
      operationId: interviewBatch
      summary: Put a question to each of several agents.
      x-needs: run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id, interviews]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                interviews: {type: array, minItems: 1, items: {$ref: '#/components/schemas/Question'}, x-fuzz: {maxItems: 3}}
                platform: {$ref: '#/components/schemas/OptionalPlatform'}
                timeout: {$ref: '#/components/schemas/Timeout'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Answers'}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/interview/all:
    post:
      operationId: interviewAll
      summary: Put one question to every agent.
      x-needs: run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id, prompt]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                prompt: {$ref: '#/components/schemas/Words'}
                platform: {$ref: '#/components/schemas/OptionalPlatform'}
                timeout: {$ref: '#/components/schemas/Timeout'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/interview/history:
    post:
      operationId: listInterviews
      summary: List past interviews.
      x-read-only: true
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                platform: {$ref: '#/components/schemas/OptionalPlatform'}
                agent_id: {$ref: '#/components/schemas/AgentId'}
                limit: {$ref: '#/components/schemas/Limit'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      history: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/env-status:
    post:
      operationId: getEnvironment
      summary: Whether the agents can be interviewed.
      x-read-only: true
      requestBody: {$ref: '#/components/requestBodies/SimulationOnly'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [env_alive]
                    properties:
                      env_alive: {type: boolean}
        default: {$ref: '#/components/responses/Failure'}

  /api/simulation/close-env:
    post:
      operationId: closeEnvironment
      summary: Let the runner of a finished run exit.
      x-needs: run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                timeout: {$ref: '#/components/schemas/Timeout'}
      responses:
        '200': {$ref: '#/components/responses/Done'}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/generate:
    post:
      operationId: generateReport
      summary: Start the job that writes a report, unless there is one.
      x-needs: run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                force_regenerate: {type: boolean}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [report_id]
                    properties:
                      report_id: {$ref: '#/components/schemas/Id'}
                      task_id: {$ref: '#/components/schemas/OptionalId'}
                      status: {$ref: '#/components/schemas/JobStatus'}
          links:
            reportStatus:
              operationId: reportStatus
              requestBody: {task_id: '$response.body#/data/task_id', simulation_id: '$response.body#/data/simulation_id'}
            getReport:
              operationId: getReport
              parameters: {report_id: '$response.body#/data/report_id'}
            listSections:
              operationId: listSections
              parameters: {report_id: '$response.body#/data/report_id'}
            getAgentLog:
              operationId: getAgentLog
              parameters: {report_id: '$response.body#/data/report_id'}
            chat:
              operationId: chat
              requestBody: {simulation_id: '$response.body#/data/simulation_id'}
            deleteReport:
              operationId: deleteReport
              parameters: {report_id: '$response.body#/data/report_id'}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/generate/status:
    post:
      operationId: reportStatus
      summary: Read the progress of a report job.
      x-needs: report
      x-read-only: true
      requestBody: {$ref: '#/components/requestBodies/JobQuery'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/list:
    get:
      operationId: listReports
      summary: List reports.
      parameters:
        - $ref: '#/components/parameters/simulation_filter'
        - $ref: '#/components/parameters/limit'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/by-simulation/{simulation_id}:
    get:
      operationId: getReportOfSimulation
      summary: Read a simulation's report.
      x-needs: report
      parameters:
        - $ref: '#/components/parameters/simulation_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/check/{simulation_id}:
    get:
      operationId: checkReport
      summary: Whether a simulation has a report.
      parameters:
        - $ref: '#/components/parameters/simulation_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      has_report: {type: boolean}
                      report_id: {$ref: '#/components/schemas/OptionalId'}
                      interview_unlocked: {type: boolean}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/chat:
    post:
      operationId: chat
      summary: Ask the report's author a question.
      x-needs: report
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [simulation_id, message]
              properties:
                simulation_id: {$ref: '#/components/schemas/Id'}
                message: {$ref: '#/components/schemas/Words'}
                chat_history: {type: array, items: {$ref: '#/components/schemas/Turn'}, x-fuzz: {maxItems: 3}}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Chat'}}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}:
    get:
      operationId: getReport
      summary: Read a report.
      parameters:
        - $ref: '#/components/parameters/report_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties: {data: {$ref: '#/components/schemas/Report'}}
          links:
            getSimulation:
              operationId: getSimulation
              parameters: {simulation_id: '$response.body#/data/simulation_id'}
            downloadReport:
              operationId: downloadReport
              parameters: {report_id: '$response.body#/data/report_id'}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteReport
      summary: Delete a report.
      parameters:
        - $ref: '#/components/parameters/report_id'
      responses:
        '200': {$ref: '#/components/responses/Unread'}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}/download:
    get:
      operationId: downloadReport
      summary: Download a report as Markdown.
      parameters:
        - $ref: '#/components/parameters/report_id'
      responses:
        '200': {$ref: '#/components/responses/Download'}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}/progress:
    get:
      operationId: getReportProgress
      summary: Read how far a report has come.
      parameters:
        - $ref: '#/components/parameters/report_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {type: object}}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}/sections:
    get:
      operationId: listSections
      summary: List the sections written so far.
      parameters:
        - $ref: '#/components/parameters/report_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      sections: {type: array, items: {$ref: '#/components/schemas/Section'}}
                      is_complete: {type: boolean}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}/section/{section_index}:
    get:
      operationId: getSection
      summary: Read one section.
      parameters:
        - $ref: '#/components/parameters/report_id'
        - $ref: '#/components/parameters/section_index'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties: {data: {$ref: '#/components/schemas/Section'}}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}/agent-log:
    get:
      operationId: getAgentLog
      summary: Read the author's steps, from a line on.
      parameters:
        - $ref: '#/components/parameters/report_id'
        - $ref: '#/components/parameters/from_line'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [logs, from_line]
                    properties:
                      logs: {type: array, items: {$ref: '#/components/schemas/LogEntry'}}
                      from_line: {type: integer}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}/agent-log/stream:
    get:
      operationId: getWholeAgentLog
      summary: Read all of the author's steps.
      parameters:
        - $ref: '#/components/parameters/report_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      logs: {$ref: '#/components/schemas/Objects'}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}/console-log:
    get:
      operationId: getConsoleLog
      summary: Read the report job's log, from a line on.
      parameters:
        - $ref: '#/components/parameters/report_id'
        - $ref: '#/components/parameters/from_line'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Success'
                properties:
                  data:
                    type: object
                    required: [logs, from_line]
                    properties:
                      logs: {$ref: '#/components/schemas/Texts'}
                      from_line: {type: integer}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/{report_id}/console-log/stream:
    get:
      operationId: getWholeConsoleLog
      summary: Read all of the report job's log.
      parameters:
        - $ref: '#/components/parameters/report_id'
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      logs: {$ref: '#/components/schemas/Texts'}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/tools/search:
    post:
      operationId: searchGraph
      summary: Search a graph.
      x-read-only: true
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [graph_id, query]
              properties:
                graph_id: {$ref: '#/components/schemas/Id'}
                query: {$ref: '#/components/schemas/Words'}
                limit: {$ref: '#/components/schemas/Limit'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      facts: {type: array}
        default: {$ref: '#/components/responses/Failure'}

  /api/report/tools/statistics:
    post:
      operationId: graphStatistics
      summary: Count a graph's nodes and edges.
      x-read-only: true
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [graph_id]
              properties:
                graph_id: {$ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Unread'
                properties:
                  data:
                    type: object
                    properties:
                      total_nodes: {$ref: '#/components/schemas/Count'}
                      total_edges: {$ref: '#/components/schemas/Count'}
        default: {$ref: '#/components/responses/Failure'}

components:
  parameters:
    project_id:
      {name: project_id, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    graph_id:
      {name: graph_id, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    task_id:
      {name: task_id, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    simulation_id:
      {name: simulation_id, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    report_id:
      {name: report_id, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    entity_uuid:
      {name: entity_uuid, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    entity_type:
      {name: entity_type, in: path, required: true, schema: {type: string, minLength: 1}}
    section_index:
      {name: section_index, in: path, required: true, schema: {type: integer, minimum: 1}}
    script_name:
      name: script_name
      in: path
      required: true
      schema:
        type: string
        enum:
          - run_parallel_simulation.py
          - run_twitter_simulation.py
          - run_reddit_simulation.py
          - action_logger.py
    project_filter: {name: project_id, in: query, schema: {type: string}}
    simulation_filter: {name: simulation_id, in: query, schema: {type: string}}
    entity_types:
      {name: entity_types, in: query, description: Separated by commas., schema: {type: string}}
    enrich: {name: enrich, in: query, schema: {type: boolean}}
    platform: {name: platform, in: query, schema: {$ref: '#/components/schemas/Platform'}}
    limit: {name: limit, in: query, schema: {$ref: '#/components/schemas/Limit'}}
    offset: {name: offset, in: query, schema: {$ref: '#/components/schemas/Count'}}
    agent_id: {name: agent_id, in: query, schema: {$ref: '#/components/schemas/Count'}}
    post_id: {name: post_id, in: query, schema: {$ref: '#/components/schemas/Count'}}
    round_num: {name: round_num, in: query, schema: {$ref: '#/components/schemas/Count'}}
    start_round: {name: start_round, in: query, schema: {$ref: '#/components/schemas/Count'}}
    end_round: {name: end_round, in: query, schema: {$ref: '#/components/schemas/Count'}}
    from_line: {name: from_line, in: query, schema: {$ref: '#/components/schemas/Count'}}

  requestBodies:
    Upload:
      required: true
      content:
        multipart/form-data:
          schema:
            type: object
            required: [files, simulation_requirement]
            properties:
              files:
                description: PDF, Markdown or plain text, told apart by the file name's ending.
                type: array
                minItems: 1
                items: {type: string, format: binary}
              simulation_requirement: {$ref: '#/components/schemas/Words'}
              project_name: {type: string}
              additional_context: {type: string}
    SimulationOnly:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [simulation_id]
            properties:
              simulation_id: {$ref: '#/components/schemas/Id'}
    JobQuery:
      description: Names the job, its simulation, or both.
      required: true
      content:
        application/json:
          schema:
            type: object
            properties:
              simulation_id: {$ref: '#/components/schemas/OptionalId'}
              task_id: {$ref: '#/components/schemas/OptionalId'}
            anyOf:
              - {required: [simulation_id], properties: {simulation_id: {type: string, minLength: 1}}}
              - {required: [task_id], properties: {task_id: {type: string, minLength: 1}}}

  responses:
    Done:
      description: It is done.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Done'}
    Unread:
      description: It is done. The web UI never asks.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Unread'}
    Download:
      description: The file.
      content: {'*/*': {}}
    Failure:
      description: The request was refused (4xx), or the work failed.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}

  schemas:
    Id: {type: string, minLength: 1}
    OptionalId: {type: [string, 'null']}
    OptionalText: {type: [string, 'null']}
    Words: {type: string, minLength: 1}
    Texts: {type: array, items: {type: string}}
    Objects: {type: array, items: {type: object}}
    Count: {type: integer, minimum: 0}
    Limit: {type: integer, minimum: 1}
    AgentId: {type: integer, minimum: 0}
    Timeout:
      description: Seconds to wait for the runner.
      type: number
      exclusiveMinimum: 0
      x-fuzz: {minimum: 20, maximum: 30}
    Platform: {type: string, enum: [reddit, twitter]}
    OptionalPlatform: {type: [string, 'null'], enum: [reddit, twitter, null]}
    EntityTypes: {type: [array, 'null'], items: {type: string}, x-fuzz: {maxItems: 0}}
    Question:
      type: object
      required: [agent_id, prompt]
      properties:
        agent_id: {$ref: '#/components/schemas/AgentId'}
        prompt: {$ref: '#/components/schemas/Words'}
        platform: {$ref: '#/components/schemas/OptionalPlatform'}
    Turn:
      type: object
      required: [role, content]
      properties:
        role: {type: string, enum: [user, assistant]}
        content: {type: string}

    ProjectStatus:
      enum: [created, ontology_generated, graph_building, graph_completed, failed]
    TaskStatus:
      enum: [pending, processing, completed, failed]
    JobStatus:
      description: The status of a task, or of the simulation or report that it works on.
      enum:
        [not_started, pending, processing, preparing, planning, generating, ready, completed, failed]
    SimulationStatus:
      enum: [created, preparing, ready, running, stopping, paused, stopped, completed, failed]
    RunnerStatus:
      enum: [idle, starting, running, paused, stopping, stopped, completed, failed]
    ReportStatus:
      enum: [pending, planning, generating, completed, failed]

    Unread:
      description: The answer of a route that the web UI never calls. No field of it is required.
      type: object
    Done:
      type: object
      required: [success]
      properties:
        success: {const: true}
    Success:
      type: object
      required: [success, data]
      properties:
        success: {const: true}
    Failure:
      type: object
      properties:
        success: {const: false}
        error: {type: string}
      anyOf:
        - required: [error]
        - required: [message]
        - {required: [data], properties: {data: {type: object}}}
    File:
      type: object
      properties:
        filename: {type: string}
    Ontology:
      type: object
      properties:
        entity_types: {type: array}
        edge_types: {type: array}
    Project:
      type: object
      required: [project_id, status]
      properties:
        project_id: {$ref: '#/components/schemas/Id'}
        status: {$ref: '#/components/schemas/ProjectStatus'}
        files: {type: array, items: {$ref: '#/components/schemas/File'}}
        ontology: {anyOf: [{$ref: '#/components/schemas/Ontology'}, {type: 'null'}]}
        simulation_requirement: {$ref: '#/components/schemas/OptionalText'}
        graph_id: {$ref: '#/components/schemas/OptionalId'}
        graph_build_task_id: {$ref: '#/components/schemas/OptionalId'}
        error: {$ref: '#/components/schemas/OptionalText'}
    Task:
      type: object
      required: [status, progress]
      properties:
        task_id: {$ref: '#/components/schemas/Id'}
        status: {$ref: '#/components/schemas/TaskStatus'}
        progress: {type: number}
        message: {$ref: '#/components/schemas/OptionalText'}
        result: {type: [object, 'null']}
        error: {$ref: '#/components/schemas/OptionalText'}
    Progress:
      type: object
      required: [status, progress]
      properties:
        status: {$ref: '#/components/schemas/JobStatus'}
        progress: {type: number}
        message: {$ref: '#/components/schemas/OptionalText'}
        progress_detail: {type: [object, 'null']}
        already_prepared: {type: boolean}
        error: {$ref: '#/components/schemas/OptionalText'}
    Node:
      type: object
      required: [uuid, name, labels]
      properties:
        uuid: {$ref: '#/components/schemas/Id'}
        labels: {$ref: '#/components/schemas/Texts'}
        attributes: {type: [object, 'null']}
    Edge:
      type: object
      required: [source_node_uuid, target_node_uuid]
      properties:
        source_node_uuid: {$ref: '#/components/schemas/Id'}
        target_node_uuid: {$ref: '#/components/schemas/Id'}
    Graph:
      type: object
      required: [nodes, edges]
      properties:
        graph_id: {$ref: '#/components/schemas/Id'}
        nodes: {type: array, items: {$ref: '#/components/schemas/Node'}}
        edges: {type: array, items: {$ref: '#/components/schemas/Edge'}}
        node_count: {$ref: '#/components/schemas/Count'}
        edge_count: {$ref: '#/components/schemas/Count'}
    Simulation:
      type: object
      required: [project_id, status]
      properties:
        simulation_id: {$ref: '#/components/schemas/Id'}
        project_id: {$ref: '#/components/schemas/Id'}
        status: {$ref: '#/components/schemas/SimulationStatus'}
        entities_count: {$ref: '#/components/schemas/Count'}
        profiles_count: {$ref: '#/components/schemas/Count'}
        error: {$ref: '#/components/schemas/OptionalText'}
    PastSimulation:
      type: object
      required: [simulation_id, project_id]
      properties:
        simulation_id: {$ref: '#/components/schemas/Id'}
        project_id: {$ref: '#/components/schemas/Id'}
        simulation_requirement: {$ref: '#/components/schemas/OptionalText'}
        files: {type: array, items: {$ref: '#/components/schemas/File'}}
        report_id: {$ref: '#/components/schemas/OptionalId'}
        current_round: {type: integer}
        total_rounds: {type: integer}
        created_at: {type: string}
    Profiles:
      type: object
      required: [profiles]
      properties:
        profiles: {$ref: '#/components/schemas/Objects'}
        count: {$ref: '#/components/schemas/Count'}
        total_expected: {type: [integer, 'null']}
    Config:
      type: object
      required: [time_config, agent_configs]
      properties:
        time_config:
          type: object
          required: [total_simulation_hours, minutes_per_round]
        agent_configs: {$ref: '#/components/schemas/Objects'}
        event_config: {type: object}
        twitter_config: {type: [object, 'null']}
        reddit_config: {type: [object, 'null']}
    RunState:
      type: object
      required: [total_rounds]
      properties:
        simulation_id: {$ref: '#/components/schemas/Id'}
        runner_status: {$ref: '#/components/schemas/RunnerStatus'}
        current_round: {type: integer}
        total_rounds: {type: integer}
        progress_percent: {type: number}
        twitter_current_round: {type: integer}
        reddit_current_round: {type: integer}
        twitter_running: {type: boolean}
        reddit_running: {type: boolean}
        twitter_completed: {type: boolean}
        reddit_completed: {type: boolean}
        twitter_actions_count: {$ref: '#/components/schemas/Count'}
        reddit_actions_count: {$ref: '#/components/schemas/Count'}
        process_pid: {type: [integer, 'null']}
        error: {$ref: '#/components/schemas/OptionalText'}
    Action:
      type: object
      required: [round_num, platform, agent_id, action_type]
      properties:
        round_num: {type: integer}
        timestamp: {type: string}
        platform: {$ref: '#/components/schemas/Platform'}
        agent_id: {type: integer}
        action_type: {type: string}
        action_args: {type: object}
    Answers:
      description: The UI reads `result.results`, or else `results`.
      type: object
      if: {required: [results]}
      else: {required: [result]}
      properties:
        result:
          type: object
          properties:
            results:
              description: Keyed by platform and agent, such as `reddit_0`, or else a list.
              type: [object, array]
              additionalProperties: {$ref: '#/components/schemas/Answer'}
              items: {$ref: '#/components/schemas/Answer'}
    Answer:
      type: object
      properties:
        response: {$ref: '#/components/schemas/OptionalText'}
    Report:
      type: object
      required: [simulation_id]
      properties:
        report_id: {$ref: '#/components/schemas/Id'}
        simulation_id: {$ref: '#/components/schemas/Id'}
        status: {$ref: '#/components/schemas/ReportStatus'}
        outline: {type: [object, 'null'], properties: {sections: {$ref: '#/components/schemas/Objects'}}}
        markdown_content: {$ref: '#/components/schemas/OptionalText'}
        error: {$ref: '#/components/schemas/OptionalText'}
    Section:
      type: object
      properties:
        content: {type: string}
    LogEntry:
      type: object
      required: [action]
      properties:
        action: {type: string}
        timestamp: {type: string}
        section_index: {type: [integer, 'null']}
        details: {type: object}
    Chat:
      description: The UI renders `response`, or else `answer`, as Markdown.
      type: object
      properties:
        response: {type: string}
        answer: {type: string}
      anyOf:
        - required: [response]
        - required: [answer]
