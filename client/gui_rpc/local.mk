client_libclient_a_SOURCES += client/gui_rpc/call.h client/gui_rpc/calls.c client/gui_rpc/gui_rpc.h
client_libclient_a_SOURCES += client/gui_rpc/joining.c client/gui_rpc/machine.c client/gui_rpc/messages.c
client_libclient_a_SOURCES += client/gui_rpc/modes.c client/gui_rpc/results.c client/gui_rpc/server.c
client_libclient_a_SOURCES += client/gui_rpc/state.c
