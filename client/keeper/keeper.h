/* A keeper is a process of its own that sees one application through one start. It does all that may wait for
 * a disk, and outlives a killed daemon just long enough to stop the application's whole tree.
 *
 * It speaks JSON on descriptor 3. The daemon's first message is the launch spec:
 *   dir, project_dir, argv, environment, nice
 *   library_environment   if given, it replaces the environment of any program but a 32-bit one
 *   files        [{name, open_name, copy, output, changeable}]
 *   init_data    the elements of init_data.xml, but for those that only the keeper knows
 *   containment  {writable, readable, hidden, network, mapped}, or null for none
 *   disk_bytes, memory_bytes, stall_s   limits; 0 is none
 *   quit_s       the time that the application has to save its work when it is told to quit
 *   duty_period_s   in which it works once and rests once
 *   signatures   {name: {signature, key}}
 *   renew        whether the slot is first to be emptied
 *   post         {taken, down, uploads}: the number of the last trickle up that is stored, the [{serial,
 *                time, base64}] that wait to go down, and {name: whether it is sent} of the early uploads
 *
 * Later ones are {post}, {duty}, the part of the time in which it may run, {gpu_s, as_of}, the GPU time or
 * null and when it was measured, and {stop: "quit" or "abort"}.
 *
 * Its own have `fraction`, `cpu_s` and an `event`: "started" (pid, library, and the `obstacle` and `loss` of
 * tracer.h if it is confined but not traced), "progress" (checkpointed, resident_bytes), "quiet" (seconds)
 * when the application shows no progress but may be busy, "finishing" when it needs its card no more, and
 * "ended". That has the members of struct app_exit, log, saved_fraction, `killed` if it did not leave in
 * time, `stalled` if it hung, and `renewable` if it may have failed only because an earlier start was cut
 * off.
 *
 * The post adds "trickle" (serial, time and base64, or else `refused` with a reason), "delivered" (serial)
 * and "upload" (name). */
#pragma once

/* As pulsard's only argument, it makes the process a keeper. */
#define KEEPER_FLAG "--keep-slot"

int keeper_main(void);
