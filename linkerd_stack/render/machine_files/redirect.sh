# Usage, as root: sh redirect.sh hold|check|open|remove
#   hold    Redirects traffic to the proxy, and makes new connections wait.
#   check   Fails if these files are for another machine, or the SPIRE agent does not run.
#   open    Waits until the proxy is ready, and lets new connections in.
#   remove  Removes every rule.
set -euf

fail() {
  echo "$1" >&2
  exit 1
}

# Arguments: a function, to call with the iptables program and the cluster's networks of each IP family.
each_family() {
  "$1" iptables "$networks4"
  # Even if the mesh has no IPv6, or callers could reach the application past the proxy.
  if [ -e /proc/net/if_inet6 ]; then "$1" ip6tables "$networks6"; fi
}

# Only first packets are redirected, so that connections that are already open, such as SSH, go on.
hold() {
  {
    printf '%s\n' '*filter' ':LINKERD_HOLD - [0:0]'
    # The caller sends a dropped packet again, where it would give up on a closed port.
    echo "-A LINKERD_HOLD -p tcp --syn -m multiport --dports $inbound,$outbound -j DROP"
    printf '%s\n' COMMIT '*nat' ':LINKERD_IN - [0:0]' ':LINKERD_OUT - [0:0]'
    for port in $ports; do
      echo "-A LINKERD_IN -p tcp --syn --dport $port -m addrtype --dst-type LOCAL -j REDIRECT --to-ports $inbound"
    done
    echo '-A LINKERD_OUT -m owner --uid-owner linkerd-proxy -j RETURN'
    echo '-A LINKERD_OUT -o lo -j RETURN'
    # The proxy cannot start without DNS and SPIRE.
    echo '-A LINKERD_OUT -p tcp --dport 53 -j RETURN'
    for address in $spire_addresses; do
      case "$1 $address" in
        iptables\ *:* | ip6tables\ *.*) ;;
        *) echo "-A LINKERD_OUT -p tcp -d $address --dport $spire_port -j RETURN" ;;
      esac
    done
    for network in $2; do
      echo "-A LINKERD_OUT -p tcp --syn -d $network -j REDIRECT --to-ports $outbound"
    done
    echo COMMIT
  } | "$1-restore" --wait --noflush
  "$1" -w -C INPUT -j LINKERD_HOLD 2> /dev/null || "$1" -w -I INPUT -j LINKERD_HOLD
  # Ahead of Docker's rules, which would take a published port past the proxy.
  "$1" -w -t nat -C PREROUTING -j LINKERD_IN 2> /dev/null || "$1" -w -t nat -I PREROUTING -j LINKERD_IN
  "$1" -w -t nat -C OUTPUT -j LINKERD_OUT 2> /dev/null || "$1" -w -t nat -A OUTPUT -j LINKERD_OUT
}

release() {
  "$1" -w -F LINKERD_HOLD
}

remove() {
  remove_chain "$1" nat OUTPUT LINKERD_OUT
  remove_chain "$1" nat PREROUTING LINKERD_IN
  remove_chain "$1" filter INPUT LINKERD_HOLD
}

remove_chain() {
  if "$1" -w -t "$2" -C "$3" -j "$4" 2> /dev/null; then "$1" -w -t "$2" -D "$3" -j "$4"; fi
  printf '%s\n' "*$2" ":$4 - [0:0]" "-X $4" COMMIT | "$1-restore" --wait --noflush
}

check() {
  for address in $addresses; do
    [ -n "$(ip -o address show to "$address")" ] ||
      fail "These files are for $machine, and this machine does not have its address $address."
  done
  command -v curl > /dev/null || fail 'Install curl. It is needed to see when the proxy is ready.'
  # The proxy tries this socket only once. curl exits with 7 if it cannot connect.
  ask --unix-socket "$spire_socket" http://localhost/ > /dev/null || [ $? != 7 ] ||
    fail "No SPIRE agent listens on $spire_socket. Start it, or set spire.socket to its socket_path."
}

ask() {
  curl --disable --silent --fail --noproxy '*' --max-time 1 "$@"
}

# The admin port refuses everyone until the policies have come. /ready would not do: it passes if SPIRE's client fails.
wait_until_ready() {
  deadline=$(($(date +%s) + 20))
  until ask "http://127.0.0.1:$admin/metrics" | grep -Eq '^[a-z_]*identity_cert_expiration_timestamp_seconds [1-9]'; do
    [ "$(date +%s)" -lt "$deadline" ] ||
      fail "The proxy of $machine has no certificate from SPIRE, or no answer from the control plane. See its log above."
    sleep 0.05
  done
}

case "${1-}" in
  hold)
    spire_addresses=$(getent ahosts "$spire_host" | cut -d ' ' -f 1 | sort -u)
    each_family hold
    ;;
  check) check ;;
  open)
    wait_until_ready
    each_family release
    ;;
  remove) each_family remove ;;
  *) fail 'Usage: sh redirect.sh hold|check|open|remove' ;;
esac
