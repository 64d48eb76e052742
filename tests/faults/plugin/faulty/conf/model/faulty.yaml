# Fails or hangs on request
name: faulty
behaviour: work
