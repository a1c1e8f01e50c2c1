# A fleet on this machine.

.PHONY: run-fleet

run-fleet: build/planlimit redis ## Run two Envoys (ports 10002 and 10003), the fleet service and Redis
	@PLANLIMIT=build/planlimit deploy/fleet/run.sh

# The soak's fleet runs the service.
soak soak-short: build/planlimit redis
