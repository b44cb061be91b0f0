#!/bin/sh
# Ansible runs an inventory that is executable, and passes it --list.
exec pxctl inventory -f "$(dirname "$0")/fleet.yaml" "$@"
