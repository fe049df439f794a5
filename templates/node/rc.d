#!/bin/sh
# Installed by colibri-bridge, which overwrites any change.
# Imports the seed and registers at boot. cron sends the later heartbeats.

# PROVIDE: colibri_node
# REQUIRE: LOGIN

. /etc/rc.subr

name="colibri_node"
desc="Register with the hive's mother"
rcvar="colibri_node_enable"
start_cmd="colibri_node_start"
stop_cmd=":"

colibri_node_start()
{
	timeout 60 {{importSeed}}
	# In the background, so that booting never waits for mother, or for a slow stick.
	daemon -c -f -S -T colibri-node {{mcpHost}} heartbeat
	daemon -c -f -S -T colibri-node {{importSeed}} --wait {{mcpHost}} heartbeat
}

load_rc_config $name
: "${colibri_node_enable:=NO}"
run_rc_command "$1"
