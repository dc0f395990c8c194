<?xml version="1.0" encoding="utf-8"?>
<testsuites name="mirofish-contracts" tests="1" failures="1" errors="0" time="6.400">
  <testsuite name="mirofish-contracts" tests="1" failures="1" errors="0" time="6.400" skipped="0">
    <properties>
      <property name="stack" value="reference with the defect accepts-empty-input" />
      <property name="seed" value="0" />
      <property name="profile" value="gate" />
    </properties>
    <testcase classname="failure" name="failure.empty-input">
      <failure message="failure.empty-input/not-refused: it was accepted, after 1 call(s) to the model" type="violated">Violation failure.empty-input/not-refused
  boundary:       user -&gt; ontology
  input:          request ' '; steps: upload
  promised:       An empty document or request is refused before any LLM call.
  happened:       it was accepted, after 1 call(s) to the model
  harm:           spends money
  where:          reference/api/graphs.py:18 in upload: it uses `simulation_requirement`
  where:          reference/defects.py:204 in requested: its name fits the place
  where:          reference/api/routing.py:49 in route.register.view: it handles the request
  to fix it:      Refuse blank text before calling the model.
  place:          a 0-byte file
  place:          a PDF with no text
  place:          a whitespace file
  place:          a whitespace request
  place:          only a byte order mark
  reproduce:      mirofish-contracts replay reports/replays/failure.empty-input-not-refused-7f62ecc5.json --defect=accepts-empty-input</failure>
    </testcase>
  </testsuite>
</testsuites>
