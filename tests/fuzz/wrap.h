/* Stand-ins for functions of the product. The linker's --wrap, in local.mk, sends other files' calls here. */
#pragma once

#define WRAPS(name) __asm__("__wrap_" #name)
#define REAL(name) __asm__("__real_" #name)

/* Begins a definition. The name is declared with the original's type, so that a change to that shows. */
#define STAND_IN(type, name, parameters)                                                                     \
    __typeof__(name) stand_in_##name WRAPS(name);                                                            \
    type stand_in_##name parameters
