# What .ci/run and .ci/full share. Each defines its stages as functions `stage_NAME`.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install_debian_packages() {
    local packages=("$@") sudo=()
    # Debian's own Python comes without its headers and without venv.
    [[ $(python3 -c 'import sys; print(sys.base_prefix)' 2>/dev/null || echo /usr) != /usr ]] ||
        packages+=(python3-dev python3-venv)
    dpkg -s "${packages[@]}" >/dev/null 2>&1 && return
    [[ $EUID == 0 ]] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

# Puts first on PATH an environment with the given requirements, which is made at its first use.
# Those of NAME-bare.txt, beside NAME.txt, are added without their dependencies.
activate() {
    local environment=$scratch/$(basename "$1" .txt)
    if [[ ! -d $environment ]]; then
        python3 -m venv "$environment"
        "$environment/bin/pip" install -q -r "$1"
        [[ ! -f ${1%.txt}-bare.txt ]] || "$environment/bin/pip" install -q --no-deps -r "${1%.txt}-bare.txt"
    fi
    PATH=$environment/bin:$PATH
}

run_stages() {
    for stage; do
        echo "== $stage, after $SECONDS s"
        ("stage_$stage")
    done
    echo "== done, after $SECONDS s"
}
