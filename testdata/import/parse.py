"""Prints, as JSON, the processes that supervisor's own parser finds in a file.

It runs nothing. Checks on this machine's users and folders are switched off,
and a fragment is given the [supervisord] section that it lacks.
"""
import json
import os
import shlex
import sys

from supervisor import options


class Parser(options.UnhosedConfigParser):
    def read_file(self, file):
        super().read_file(file)
        if not self.has_section("supervisord"):
            self.add_section("supervisord")

    def sections(self):
        plugins = ("eventlistener:", "rpcinterface:", "unix_http", "inet_http")
        return [s for s in super().sections() if not s.startswith(plugins)]


options.UnhosedConfigParser = Parser
for check in "existing_directory", "existing_dirpath", "logfile_name", "name_to_uid":
    setattr(options, check, lambda value: value)

server = options.ServerOptions()
server.here = os.path.dirname(os.path.abspath(sys.argv[1]))
main = server.read_config(sys.argv[1])
main_user = None if main.user == "root" else main.user
main_dir = None if main.nodaemon else main.directory
json.dump([
    {
        "Args": shlex.split(p.command),
        "Env": p.environment,
        "Dir": p.directory or main_dir or "",
        "User": p.uid or main_user or "",
        "StopSignal": p.stopsignal,
        "StopSeconds": p.stopwaitsecs,
        "StopTree": p.stopasgroup,
    }
    for group in main.process_group_configs
    for p in group.process_configs
], sys.stdout)
