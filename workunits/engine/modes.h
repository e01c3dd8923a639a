/* The two modes in which the daemon runs pulsard-search; see docs/worker-protocol.md. Each takes main's
 * arguments, parses its own flags, and returns the exit code. */
#pragma once

/* For argv[1] "--worker". */
int worker_main(int argc, char **argv);

/* For argv[1] "--list-devices". */
int listing_main(int argc, char **argv);
