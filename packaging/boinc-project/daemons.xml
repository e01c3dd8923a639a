    <daemon>
        <cmd>script_validator --app pulsard --init_script pulsard_validate --compare_script pulsard_validate</cmd>
        <output>pulsard_validator.log</output>
        <pid_file>pulsard_validator.pid</pid_file>
    </daemon>
    <daemon>
        <cmd>script_assimilator --app pulsard --script pulsard_assimilate</cmd>
        <output>pulsard_assimilator.log</output>
        <pid_file>pulsard_assimilator.pid</pid_file>
    </daemon>
