/* How much a BOINC server may send. docs/limits.md lists these. */
#pragma once

enum {
    BOINC_MAX_REPLY_BYTES = 16 << 20,
    BOINC_MAX_JOINED_BYTES = 64 << 20, /* see boinc_joined_size() */
    BOINC_MAX_PAGE_BYTES = 4 << 20,    /* the master page */
    BOINC_MAX_ANSWER_BYTES = 1 << 20,  /* of the upload handler and the account look-up */
    BOINC_MAX_TEXT_BYTES = 64 << 10,   /* a command line, preferences, an application's log */
    BOINC_MAX_FIELD_BYTES = 1024,      /* any other text that is kept */
    BOINC_MAX_NAME_BYTES = 240,        /* of a file or a task */
    BOINC_MAX_URLS = 16,               /* of a file, or of the scheduler */
    BOINC_MAX_FILES = 4096,            /* of a task or a version */
    BOINC_MAX_REFERENCES = 100000,     /* to files, in one reply */
    BOINC_MAX_VERSIONS = 256,          /* of a project */
    BOINC_MAX_TASKS = 20000,           /* held for a project */
    BOINC_MAX_STICKY_FILES = 20000,    /* kept for a project */
    BOINC_MAX_PROJECT_FILES = 1024,    /* that belong to no task */
    BOINC_MAX_MESSAGES = 20,           /* taken from one reply */
    BOINC_MAX_DELAY_S = 7 * 24 * 3600, /* that a server may impose */
};

/* These hold for trickles in each direction. */
enum {
    BOINC_MAX_TRICKLE_BYTES = 256 << 10,       /* all that BOINC's server stores of one */
    BOINC_MAX_TRICKLES = 4096,                 /* waiting, of a project */
    BOINC_MAX_WAITING_TRICKLE_BYTES = 4 << 20, /* likewise */
};

#define BOINC_MAX_FILE_BYTES 1e12
