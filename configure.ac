AC_INIT([pulsard], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_RANLIB
AM_PROG_AR
AC_PROG_SED
PKG_PROG_PKG_CONFIG

AC_COMPILE_IFELSE([AC_LANG_SOURCE([[_Static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "");]])],
    [], [AC_MSG_ERROR([pulsard needs a 64-bit, little-endian target, such as x86-64 or 64-bit Arm])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan, and the fuzz targets; needs clang])])
AM_CONDITIONAL([SANITIZE], [test "$enable_sanitizers" = yes])

PKG_CHECK_MODULES([COMMON], [glib-2.0 >= 2.72 jansson zlib])
PKG_CHECK_MODULES([DAEMON], [libcurl libevent sqlite3 libconfuse libcrypto libseccomp >= 2.5 libsystemd])
PKG_CHECK_MODULES([FFTW], [fftw3f])
PKG_CHECK_MODULES([OPENCL], [OpenCL])

AC_SUBST([BOINC_LIBS], ["-lboinc_api -lboinc"])
AC_MSG_CHECKING([for BOINC's API])
AC_LANG_PUSH([C++])
other_libs=$LIBS LIBS="$BOINC_LIBS -pthread $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <boinc/boinc_api.h>]], [[return boinc_init();]])], [AC_MSG_RESULT([yes])],
    [AC_MSG_FAILURE([cannot link a program with boinc_api.h and libboinc_api (Debian: libboinc-app-dev)])])
LIBS=$other_libs
AC_LANG_POP([C++])

# Libraries' headers are not ours to warn about.
COMMON_CFLAGS=`echo " $COMMON_CFLAGS" | $SED 's/ -I/ -isystem /g'`

PKG_CHECK_MODULES([UNIT], [cmocka gsl], [], [AC_MSG_NOTICE([make check will need cmocka and GSL])])

m4_include([backends/cuda/toolkit.m4])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
