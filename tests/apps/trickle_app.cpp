/* A BOINC application that takes each of its arguments as a step, and checkpoints after each.
 *
 *   up:TEXT          sends a trickle; "PID" in it is replaced
 *   down             waits for a trickle, and says "down" and its text, escaped
 *   peek             waits for one, and leaves it
 *   write:NAME:TEXT  writes an output
 *   upload:NAME      asks for its upload
 *   status:NAME      waits for the outcome, and says "status", the name and the number
 *   taken            waits until the client has taken the last trickle, which the next would replace
 *   gate:NAME        waits until that file exists in the project's folder
 *   sh:COMMAND       runs it
 *   exit:N           finishes with that status */
#include <boinc/boinc_api.h>
#include <boinc/error_numbers.h>
#include <cstdio>
#include <string>
#include <unistd.h>

#include "tests/apps/app.h"

template <typename Condition> static void wait_until(Condition condition)
{
    while (!condition())
        g_usleep(20000);
}

static void send_up(const char *words)
{
    char variety[] = "test";
    g_autoptr(GString) text = g_string_new(words);
    g_string_replace(text, "PID", std::to_string(getpid()).c_str(), 0);
    boinc_send_trickle_up(variety, text->str);
}

static void receive(bool takes)
{
    char name[256];
    wait_until([&] { return boinc_receive_trickle_down(name, sizeof name); });
    if (!takes)
        return;
    g_autofree char *text = nullptr;
    g_file_get_contents(name, &text, nullptr, nullptr);
    g_autofree char *escaped = g_strescape(text, nullptr);
    app_say("down %s %s\n", name, escaped);
    unlink(name);
}

static void write_output(const char *words)
{
    g_auto(GStrv) parts = g_strsplit(words, ":", 2);
    char path[4096];
    boinc_resolve_filename(parts[0], path, sizeof path);
    g_file_set_contents_full(path, parts[1], -1, G_FILE_SET_CONTENTS_NONE, 0644, nullptr);
}

static void await_status(std::string &name)
{
    /* After a restart the library listens for statuses only once it has been asked for something. */
    char ignored[256];
    boinc_receive_trickle_down(ignored, sizeof ignored);
    wait_until([&] { return boinc_upload_status(name) != ERR_NOT_FOUND; });
    app_say("status %s %d\n", name.c_str(), boinc_upload_status(name));
}

static void take_step(const std::string &step)
{
    size_t colon = step.find(':');
    std::string verb = step.substr(0, colon), rest = colon == std::string::npos ? "" : step.substr(colon + 1);
    std::string gate = std::string(app_project_dir()) + "/" + rest;
    if (verb == "up")
        send_up(rest.c_str());
    else if (verb == "down" || verb == "peek")
        receive(verb == "down");
    else if (verb == "write")
        write_output(rest.c_str());
    else if (verb == "upload")
        boinc_upload_file(rest);
    else if (verb == "status")
        await_status(rest);
    else if (verb == "taken")
        wait_until([] { return !g_file_test("trickle_up.xml", G_FILE_TEST_EXISTS); });
    else if (verb == "gate")
        wait_until([&] { return access(gate.c_str(), F_OK) == 0; });
    else if (verb == "sh")
        g_spawn_command_line_sync(("/bin/sh -c '" + rest + "'").c_str(), nullptr, nullptr, nullptr, nullptr);
    else if (verb == "exit")
        app_finish(std::stoi(rest));
}

int main(int argc, char **argv)
{
    if (app_init() != 0)
        return 1;
    g_autofree char *saved = nullptr;
    int step = g_file_get_contents("step", &saved, nullptr, nullptr) ? (int)strtol(saved, nullptr, 10) : 0;
    app_say("start %d\n", step);
    while (++step < argc) {
        app_fraction_done((double)step / argc);
        take_step(argv[step]);
        g_file_set_contents_full("step", std::to_string(step).c_str(), -1, G_FILE_SET_CONTENTS_CONSISTENT,
                                 0644, nullptr);
        app_checkpoint_completed();
    }
    app_say("end\n");
    return app_finish(0);
}
