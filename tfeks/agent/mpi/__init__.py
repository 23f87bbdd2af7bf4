"""Runs a command as the ranks of one real `mpirun`, across pods that have no sshd.

Each worker's task is a `host`. It connects to the `lead` in pod 0, which starts `mpirun` once all have. mpirun calls
`shell` in place of ssh, and the lead passes that daemon's command down the host's own connection, so no pod listens for
commands. The daemons start `rank`, which runs the user's command with its host's variables, folder and log.
"""
