# Finds a CUDA 12 or 13 toolkit. Only nvcc and the headers are used: NVIDIA's libraries load at run time.
AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR], [CUDA toolkit to use, or "no" (default: look for nvcc)])])
AS_CASE([$with_cuda],
    [no], [NVCC=],
    [yes|""], [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

cuda_absent="no toolkit (nvcc) was found"
AS_IF([test "$with_cuda" = no], [cuda_absent="it was turned off"])
AS_IF([test -n "$NVCC"], [
    cuda_release=`"$NVCC" --version | $SED -n 's/.*release \([[0-9.]]*\),.*/\1/p'`
    cuda_root=`readlink -f "$NVCC" | $SED 's,/bin/nvcc$,,'`
    cuda_absent="$cuda_root has no cuda.h and cufft.h"
    for dir in "$cuda_root/include" "$cuda_root"/targets/*/include /usr/include; do
        AS_IF([test -f "$dir/cuda.h" && test -f "$dir/cufft.h"], [cuda_include=$dir cuda_absent=; break])
    done
    AS_CASE([$cuda_release], [12.*|13.*], [], [cuda_absent="the toolkit is $cuda_release, not 12 or 13"])
])

AS_IF([test -z "$cuda_absent"], [
    AC_ARG_VAR([CUDA_ARCHS], [capabilities to build machine code for, as "75 90" (default: each major one)])
    cuda_known=`"$NVCC" --list-gpu-code | $SED 's/sm_//' | sort -n`
    cuda_tegras=53,62,72,87,88,101,110
    AC_DEFINE_UNQUOTED([CUDA_TEGRAS], [$cuda_tegras], [Capabilities of Jetson boards and other Tegra chips.])
    AS_IF([test -z "$CUDA_ARCHS"], [
        # Code for x.y runs on every later x.z, so each major's lowest is enough. Each Tegra needs its own.
        cuda_tegra_lines=`echo $cuda_tegras | tr , '\n'`
        CUDA_ARCHS=`echo "$cuda_known" | grep -vxF "$cuda_tegra_lines" | awk '!seen[[int($ 1 / 10)]]++'`
        AS_CASE([`$CC -dumpmachine`], [aarch64*],
            [CUDA_ARCHS="$CUDA_ARCHS `echo "$cuda_known" | grep -xF "$cuda_tegra_lines"`"])])
    CUDA_ARCHS=`echo $CUDA_ARCHS | tr ' ' '\n' | sort -n | xargs`
    for arch in $CUDA_ARCHS; do
        NVCC_ARCH_FLAGS="$NVCC_ARCH_FLAGS -gencode arch=compute_$arch,code=sm_$arch"
    done
    NVCC_ARCH_FLAGS="$NVCC_ARCH_FLAGS -gencode arch=compute_$arch,code=compute_$arch"
    AC_DEFINE_UNQUOTED([CUDA_ARCHS], [`echo $CUDA_ARCHS | tr ' ' ,`], [Capabilities with machine code; the last has PTX too.])
    AS_IF([test "$cuda_include" != /usr/include], [CUDA_CFLAGS="-isystem $cuda_include"])
    echo "CUDA back end: toolkit $cuda_release, machine code for capabilities $CUDA_ARCHS"
], [
    AS_CASE([$with_cuda], [no|""], [], [AC_MSG_ERROR([cannot build the CUDA back end: $cuda_absent])])
    echo "CUDA back end: left out, since $cuda_absent"
])
AC_SUBST([NVCC_ARCH_FLAGS])
AC_SUBST([CUDA_CFLAGS])
AM_CONDITIONAL([HAVE_CUDA], [test -z "$cuda_absent"])
