"""Where servers and applications may see pulsard differ from the stock client, and why. See floor.py."""

# Any fact that this release of the stock client gives and pulsard lacks must be excused below.
REVIEWED_RELEASE = (7, 20)

# Each reason, with the patterns of the facts that it excuses.
INTENDED = {
    "An application has no use for the account's key, or for the proxy and its password": (
        "init_data/*/authenticator init_data/*/proxy_info/*"
    ),
    "pulsard names one release, whichever is installed": (
        "*/core_client_* init_data/*/m??or_version init_data/*/release request/client_brand"
    ),
    "Each is a host of its own, with its own folders and processes": (
        "*/host_cpid */domain_name */ip_addr request/rpc_seqno"
        " init_data/*_dir init_data/*/client_pid init_data/*/slot"
    ),
    "These are measured, or depend on the moment": (
        "result/*/final_* request/disk_usage/* request/time_stats/* */host_info/[dm]_* */timezone"
        " init_data/*/host_*_credit init_data/*/computation_deadline"
    ),
    "The witness's output holds facts that differ; other uploads are compared whole": (
        "result/*/file_info/nbytes result/*/file_info/md5_cksum"
    ),
    "Where no preferences are sent, pulsard's own defaults hold": "*/global_preferences/*",
    "Each asks for work to fill its own buffer, and pulsard for the processor only if told to": (
        "*req_secs *req_instances *estimated_delay request/work_req_seconds"
    ),
    "Servers need the shares only from clients that do not ask for work by the kind of processor": (
        "*/resource_share_fraction request/*rrs_fraction"
    ),
    "pulsard runs no benchmark, and servers correct their estimates from tasks' times": (
        "*/p_fpops */p_iops */p_membw */p_calculated request/net_stats/* */peak_flops */app_version/flops"
    ),
    "Old servers lose a long list of features, so only those that plan classes test are sent": "*/p_features",
    "The system is named as it names itself, and only processors that pulsard may use are counted": (
        "*/os_name */os_version */product_name */p_ncpus"
    ),
    "pulsard runs no virtual machines, and has no second account for applications": (
        "*vm_extensions_disabled */wsl_available */virtualbox_version */vbox_window *sandbox"
    ),
    "The keeper sets priorities, and throttles every application alike": (
        "init_data/*priority* request/app_versions/*/dont_throttle"
    ),
    "Old servers know NVIDIA's cards only as CUDA, and new ones know both names": "*/app_version/coproc/type",
    "A server has no use for a version's arguments": "request/app_versions/*/cmdline",
    "A server knows these already": "request/app_versions/*/api_version */file_prefix */n_usable_coprocs",
    "Only AMD's CAL, which current drivers lack, gives these": (
        "*/CALVersion */*RemoteRAM */doublePrecision */engineClock */memoryClock */maxResource*"
        " */numberOfSIMD */*_alignment */coproc_ati/target */wavefrontSize"
    ),
    "The mock card passes on some properties of the processor that computes for it": (
        "*/coproc_opencl/vendor_id */coproc_opencl/*_fp_config"
    ),
    "A failed task's outputs are never validated, so they are not sent": (
        "upload/fails_0_out upload/lacks_0_out result/fails_0/file_info/* result/lacks_0/file_info/*"
    ),
    "A shortcoming: the probe does not pass on these properties, or offer OpenCL on the processor": (
        "*/coproc_opencl/amd_simd_* */coproc_opencl/execution_capabilities */coproc_opencl/extensions"
        " */coproc_opencl/local_mem_size */coproc_opencl/opencl_platform_version */opencl_cpu_prop/*"
    ),
    "No server reads these limits and addresses, and an application asks CUDA for them": (
        "*/coproc_cuda/*PerBlock */coproc_cuda/max* */warpSize */memPitch */totalConstMem */textureAlignment"
        " */deviceOverlap */coproc_cuda/pci_info/*"
    ),
    "Where CUDA lists a card too, its words for the vendor and the capability are given": (
        "*/coproc_cuda/coproc_opencl/vendor */coproc_cuda/coproc_opencl/nv_compute_capability_*"
    ),
    "pulsard looks for the 32-bit loader, not for any 32-bit library": "request/alt_platform/*",
}
