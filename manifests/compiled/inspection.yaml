# PIPELINE DEFINITION
# Name: forewarn-inspection
# Description: Learn from photographs of good parts, judge the methods, and deploy the winner if it earns it.
# Inputs:
#    config: str [Default: '']
#    data: list [Default: []]
#    models: list [Default: ['patchcore', 'padim']]
#    name: str [Default: 'pictures']
#    run_id: str [Default: '']
#    store: str [Default: '']
components:
  comp-evaluate-inspectors:
    executorLabel: exec-evaluate-inspectors
    inputDefinitions:
      artifacts:
        gathered:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        trials:
          parameterType: LIST
    outputDefinitions:
      artifacts:
        compared:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
  comp-for-loop-1:
    dag:
      outputs:
        parameters:
          pipelinechannel--train-inspector-Output:
            valueFromParameter:
              outputParameterKey: Output
              producerSubtask: train-inspector
      tasks:
        train-inspector:
          cachingOptions: {}
          componentRef:
            name: comp-train-inspector
          inputs:
            artifacts:
              gathered:
                componentInputArtifact: pipelinechannel--gather-pictures-gathered
            parameters:
              model:
                componentInputParameter: pipelinechannel--models-loop-item
          taskInfo:
            name: Train
    inputDefinitions:
      artifacts:
        pipelinechannel--gather-pictures-gathered:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--models:
          parameterType: LIST
        pipelinechannel--models-loop-item:
          parameterType: STRING
    outputDefinitions:
      parameters:
        pipelinechannel--train-inspector-Output:
          parameterType: LIST
  comp-gate-inspector:
    executorLabel: exec-gate-inspector
    inputDefinitions:
      artifacts:
        compared:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        decided:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-gather-pictures:
    executorLabel: exec-gather-pictures
    inputDefinitions:
      parameters:
        config:
          parameterType: STRING
        data:
          parameterType: LIST
        models:
          parameterType: LIST
        name:
          parameterType: STRING
        run_id:
          parameterType: STRING
        store:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        gathered:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-release-inspector:
    executorLabel: exec-release-inspector
    inputDefinitions:
      artifacts:
        decided:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
  comp-train-inspector:
    executorLabel: exec-train-inspector
    inputDefinitions:
      artifacts:
        gathered:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        model:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-evaluate-inspectors:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluate_inspectors
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef evaluate_inspectors(\n    gathered: Input[Dataset], trials: list[str],\
          \ compared: Output[Artifact], metrics: Output[Metrics]\n) -> None:\n   \
          \ \"\"\"Choose the winner on the validation pictures, and measure each method\
          \ on the test pictures.\"\"\"\n    from forewarn.steps import running\n\n\
          \    with running(\"evaluate\") as step:\n        from forewarn.vision.judging\
          \ import compare\n        from forewarn.vision.runs import Gathered, Trial\n\
          \n        run = compare(\n            Gathered.load(gathered.path), [Trial.model_validate_json(each)\
          \ for each in trials], step\n        )\n        for name, result in run.results.items():\n\
          \            metrics.log_metric(f\"{name}_image_auroc\", round(result[\"\
          image_auroc\"], 4))\n        step.outcome = f\"{run.winner} wins\"\n   \
          \     run.save(compared.path, step)\n\n"
        image: forewarn:0.1.0
        resources:
          cpuRequest: 0.1
          memoryRequest: 0.536870912
          resourceCpuRequest: 100m
          resourceMemoryRequest: 512Mi
    exec-gate-inspector:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - gate_inspector
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef gate_inspector(compared: Input[Artifact], decided: Output[Artifact])\
          \ -> None:\n    \"\"\"Compare the winner with chance and with the champion.\"\
          \"\"\n    from forewarn.steps import running\n\n    with running(\"gate\"\
          ) as step:\n        from forewarn.vision.judging import decide\n       \
          \ from forewarn.vision.runs import Compared, Decided\n\n        run = Compared.load(compared.path)\n\
          \        verdict = decide(run)\n        step.outcome = \"passed\" if verdict.deploy\
          \ else \"declined\"\n        decided.metadata.update(deploy=verdict.deploy,\
          \ reason=verdict.reason)\n        Decided(**dict(run), verdict=verdict).save(decided.path,\
          \ step)\n\n"
        image: forewarn:0.1.0
        resources:
          cpuRequest: 0.1
          memoryRequest: 0.536870912
          resourceCpuRequest: 100m
          resourceMemoryRequest: 512Mi
    exec-gather-pictures:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - gather_pictures
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef gather_pictures(\n    data: list[str],\n    name: str,\n    store:\
          \ str,\n    models: list[str],\n    config: str,\n    run_id: str,\n   \
          \ gathered: Output[Dataset],\n) -> None:\n    \"\"\"Check the settings,\
          \ decode and split the pictures, and work out the backbone's features.\"\
          \"\"\n    from forewarn.steps import running\n\n    with running(\"prepare\"\
          ) as step:\n        from forewarn.fleet.files import listed\n        from\
          \ forewarn.launch import launch\n        from forewarn.vision.gathering\
          \ import gather\n\n        data, settings = launch(data, config, name=name,\
          \ store=store, models=models)\n        gather(listed(data), settings, run_id,\
          \ step).save(gathered.path, step)\n\n"
        image: forewarn:0.1.0
        resources:
          cpuRequest: 0.1
          memoryRequest: 2.147483648
          resourceCpuRequest: 100m
          resourceMemoryRequest: 2Gi
    exec-release-inspector:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - release_inspector
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef release_inspector(decided: Input[Artifact], report: Output[HTML])\
          \ -> None:\n    \"\"\"Keep the winner as a version, refit and deploy it\
          \ if the gate agreed, and write the report.\"\"\"\n    from pathlib import\
          \ Path\n\n    from forewarn.steps import running\n\n    with running(\"\
          release\") as step:\n        from forewarn import ForewarnError, store\n\
          \        from forewarn.reports.inspection import publish_inspection\n  \
          \      from forewarn.vision.releasing import deploy, register\n        from\
          \ forewarn.vision.runs import Decided\n\n        run = register(Decided.load(decided.path))\n\
          \        try:\n            run = deploy(run, step) if run.verdict.deploy\
          \ else run\n        except ForewarnError as error:\n            publish_inspection(run.model_copy(update={\"\
          verdict\": run.verdict.failed(error)}))\n            raise\n        Path(report.path).write_bytes(publish_inspection(run))\n\
          \        store.remove_folder(run.home)\n        state = \"the champion\"\
          \ if run.verdict.deploy else \"kept\"\n        step.outcome = f\"version\
          \ {run.version} is {state}\" if run.version else \"nothing to keep\"\n\n"
        image: forewarn:0.1.0
        resources:
          cpuRequest: 0.1
          memoryRequest: 0.536870912
          resourceCpuRequest: 100m
          resourceMemoryRequest: 512Mi
    exec-train-inspector:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train_inspector
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef train_inspector(gathered: Input[Dataset], model: str) -> str:\n\
          \    \"\"\"Fit one method. The result is its status as JSON, also when it\
          \ fails.\"\"\"\n    from forewarn.steps import Step, surviving\n\n    def\
          \ fit(step: Step) -> str:\n        from forewarn.vision.fitting import train\n\
          \        from forewarn.vision.runs import Gathered\n\n        return train(Gathered.load(gathered.path),\
          \ model, step).model_dump_json()\n\n    def failed(_: Step, why: str) ->\
          \ str:\n        from forewarn.vision.runs import Trial\n\n        return\
          \ Trial(model=model, error=why).model_dump_json()\n\n    return surviving(f\"\
          train {model}\", fit, failed)\n\n"
        image: forewarn:0.1.0
        resources:
          cpuRequest: 0.1
          memoryRequest: 1.610612736
          resourceCpuRequest: 100m
          resourceMemoryRequest: 1536Mi
pipelineInfo:
  description: Learn from photographs of good parts, judge the methods, and deploy
    the winner if it earns it.
  name: forewarn-inspection
root:
  dag:
    tasks:
      evaluate-inspectors:
        cachingOptions: {}
        componentRef:
          name: comp-evaluate-inspectors
        dependentTasks:
        - for-loop-1
        - gather-pictures
        inputs:
          artifacts:
            gathered:
              taskOutputArtifact:
                outputArtifactKey: gathered
                producerTask: gather-pictures
          parameters:
            trials:
              taskOutputParameter:
                outputParameterKey: pipelinechannel--train-inspector-Output
                producerTask: for-loop-1
        taskInfo:
          name: Evaluate
      for-loop-1:
        componentRef:
          name: comp-for-loop-1
        dependentTasks:
        - gather-pictures
        inputs:
          artifacts:
            pipelinechannel--gather-pictures-gathered:
              taskOutputArtifact:
                outputArtifactKey: gathered
                producerTask: gather-pictures
          parameters:
            pipelinechannel--models:
              componentInputParameter: models
        parameterIterator:
          itemInput: pipelinechannel--models-loop-item
          items:
            inputParameter: pipelinechannel--models
        taskInfo:
          name: train
      gate-inspector:
        cachingOptions: {}
        componentRef:
          name: comp-gate-inspector
        dependentTasks:
        - evaluate-inspectors
        inputs:
          artifacts:
            compared:
              taskOutputArtifact:
                outputArtifactKey: compared
                producerTask: evaluate-inspectors
        taskInfo:
          name: Gate
      gather-pictures:
        cachingOptions: {}
        componentRef:
          name: comp-gather-pictures
        inputs:
          parameters:
            config:
              componentInputParameter: config
            data:
              componentInputParameter: data
            models:
              componentInputParameter: models
            name:
              componentInputParameter: name
            run_id:
              componentInputParameter: run_id
            store:
              componentInputParameter: store
        taskInfo:
          name: Prepare
      release-inspector:
        cachingOptions: {}
        componentRef:
          name: comp-release-inspector
        dependentTasks:
        - gate-inspector
        inputs:
          artifacts:
            decided:
              taskOutputArtifact:
                outputArtifactKey: decided
                producerTask: gate-inspector
        taskInfo:
          name: Release
  inputDefinitions:
    parameters:
      config:
        defaultValue: ''
        description: 'Any other settings, as YAML, such as {image_size: 384}.'
        isOptional: true
        parameterType: STRING
      data:
        defaultValue: []
        description: One folder, such as ["s3://forewarn/data/tiles"].
        isOptional: true
        parameterType: LIST
      models:
        defaultValue:
        - patchcore
        - padim
        description: Some of patchcore, padim, svdd and autoencoder. One trainer runs
          for each.
        isOptional: true
        parameterType: LIST
      name:
        defaultValue: pictures
        description: The name under which the model is kept and served.
        isOptional: true
        parameterType: STRING
      run_id:
        defaultValue: ''
        description: The name of the results folder. Empty means the run's own id.
        isOptional: true
        parameterType: STRING
      store:
        defaultValue: ''
        description: An s3:// prefix. Empty means the cluster's own.
        isOptional: true
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-evaluate-inspectors:
          configMapAsEnv:
          - configMapName: forewarn
            configMapNameParameter:
              runtimeValue:
                constant: forewarn
            keyToEnv:
            - configMapKey: FOREWARN_STORE
              envVar: FOREWARN_STORE
            - configMapKey: FOREWARN_DEFAULTS
              envVar: FOREWARN_DEFAULTS
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_REGION
              envVar: AWS_REGION
            optional: false
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: FOREWARN_POD
          - fieldPath: metadata.labels['pipeline/runid']
            name: FOREWARN_RUN_ID
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: FOREWARN_TOKEN
              secretKey: FOREWARN_TOKEN
            optional: false
            secretName: forewarn
            secretNameParameter:
              runtimeValue:
                constant: forewarn
        exec-gate-inspector:
          configMapAsEnv:
          - configMapName: forewarn
            configMapNameParameter:
              runtimeValue:
                constant: forewarn
            keyToEnv:
            - configMapKey: FOREWARN_STORE
              envVar: FOREWARN_STORE
            - configMapKey: FOREWARN_DEFAULTS
              envVar: FOREWARN_DEFAULTS
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_REGION
              envVar: AWS_REGION
            optional: false
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: FOREWARN_POD
          - fieldPath: metadata.labels['pipeline/runid']
            name: FOREWARN_RUN_ID
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: FOREWARN_TOKEN
              secretKey: FOREWARN_TOKEN
            optional: false
            secretName: forewarn
            secretNameParameter:
              runtimeValue:
                constant: forewarn
        exec-gather-pictures:
          configMapAsEnv:
          - configMapName: forewarn
            configMapNameParameter:
              runtimeValue:
                constant: forewarn
            keyToEnv:
            - configMapKey: FOREWARN_STORE
              envVar: FOREWARN_STORE
            - configMapKey: FOREWARN_DEFAULTS
              envVar: FOREWARN_DEFAULTS
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_REGION
              envVar: AWS_REGION
            optional: false
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: FOREWARN_POD
          - fieldPath: metadata.labels['pipeline/runid']
            name: FOREWARN_RUN_ID
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: FOREWARN_TOKEN
              secretKey: FOREWARN_TOKEN
            optional: false
            secretName: forewarn
            secretNameParameter:
              runtimeValue:
                constant: forewarn
        exec-release-inspector:
          configMapAsEnv:
          - configMapName: forewarn
            configMapNameParameter:
              runtimeValue:
                constant: forewarn
            keyToEnv:
            - configMapKey: FOREWARN_STORE
              envVar: FOREWARN_STORE
            - configMapKey: FOREWARN_DEFAULTS
              envVar: FOREWARN_DEFAULTS
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_REGION
              envVar: AWS_REGION
            optional: false
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: FOREWARN_POD
          - fieldPath: metadata.labels['pipeline/runid']
            name: FOREWARN_RUN_ID
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: FOREWARN_TOKEN
              secretKey: FOREWARN_TOKEN
            optional: false
            secretName: forewarn
            secretNameParameter:
              runtimeValue:
                constant: forewarn
        exec-train-inspector:
          configMapAsEnv:
          - configMapName: forewarn
            configMapNameParameter:
              runtimeValue:
                constant: forewarn
            keyToEnv:
            - configMapKey: FOREWARN_STORE
              envVar: FOREWARN_STORE
            - configMapKey: FOREWARN_DEFAULTS
              envVar: FOREWARN_DEFAULTS
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_REGION
              envVar: AWS_REGION
            optional: false
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: FOREWARN_POD
          - fieldPath: metadata.labels['pipeline/runid']
            name: FOREWARN_RUN_ID
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: FOREWARN_TOKEN
              secretKey: FOREWARN_TOKEN
            optional: false
            secretName: forewarn
            secretNameParameter:
              runtimeValue:
                constant: forewarn
