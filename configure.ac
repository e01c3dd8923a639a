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

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan, and the fuzz targets; needs clang])])
AM_CONDITIONAL([SANITIZE], [test "$enable_sanitizers" = yes])

PKG_CHECK_MODULES([COMMON], [glib-2.0 >= 2.72 jansson zlib])
PKG_CHECK_MODULES([DAEMON], [libcurl libevent sqlite3 libconfuse libcrypto libsystemd])
PKG_CHECK_MODULES([FFTW], [fftw3f])
PKG_CHECK_MODULES([OPENCL], [OpenCL])
AC_CHECK_HEADER([boinc/boinc_api.h], [], [AC_MSG_ERROR([the BOINC API is missing (Debian: libboinc-app-dev)])])
AC_SUBST([BOINC_LIBS], ["-lboinc_api -lboinc"])

# Libraries' headers are not ours to warn about.
COMMON_CFLAGS=`echo " $COMMON_CFLAGS" | $SED 's/ -I/ -isystem /g'`

PKG_CHECK_MODULES([UNIT], [cmocka gsl], [], [AC_MSG_NOTICE([make check will need cmocka and GSL])])

m4_include([backends/cuda/toolkit.m4])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
