# shellcheck shell=bash disable=SC2154
# Part of init.sh. PREFIX has the files of Debian's packages.
# Its libraries are looked for in /usr/lib.
mount -t overlay -o "lowerdir=$PREFIX/usr/lib:/usr/lib" none /usr/lib
programs=/usr/lib/gridengine
shared=$PREFIX/usr/share/gridengine
common=$SGE_ROOT/default/common
mkdir -p "$common" "$home"/n{1,2} "$home"/spool/{qmaster,execd} "$SGE_ROOT"/{bin,lib,utilbin}
arch=$("$shared/util/arch")
for kind in bin lib utilbin; do ln -s "$programs" "$SGE_ROOT/$kind/$arch"; done
ln -s "$shared/util" "$SGE_ROOT/util"
# Sets NAME to VALUE, for each "NAME VALUE", in what one of Grid Engine's files or commands prints.
with() { awk 'BEGIN { for (; ARGC > 1; ARGC--) { split(ARGV[ARGC - 1], words); new[words[1]] = ARGV[ARGC - 1] } }
  { print $1 in new ? new[$1] : $0 }' "$@"; }

echo head >"$common/act_qmaster"
with <"$shared/default-bootstrap" >"$common/bootstrap" "admin_user none" "binary_path $SGE_ROOT/bin" \
  "spooling_method classic" "spooling_lib libspoolc" "spooling_params $common;$home/spool/qmaster" \
  "qmaster_spool_dir $home/spool/qmaster"
with <"$shared/default-configuration" >"$home/configuration" "execd_spool_dir $home/spool/execd" "mailer /bin/true" \
  "login_shells none" "load_report_time 00:00:01" "execd_params ENABLE_ADDGRP_KILL=true"
(
  export LD_LIBRARY_PATH=$programs
  spoolinit classic libspoolc "$common;$home/spool/qmaster" init
  spooldefaults.bin configuration "$home/configuration"
  spooldefaults.bin complexes "$shared/util/resources/centry"
  spooldefaults.bin usersets "$shared/util/resources/usersets"
  spooldefaults.bin managers root
  SGE_ND=1 sge_qmaster &
)
retry qconf -ah n1,n2
qconf -as head,n1,n2
qconf -ssconf | with >"$home/file" "schedule_interval 0:0:1" "flush_submit_sec 1" "flush_finish_sec 1" \
  "job_load_adjustments NONE" "queue_sort_method seqno"
qconf -Msconf "$home/file"
{
  qconf -sc
  echo "gpu gpu INT <= YES YES 0 0"
  echo "exclusive excl BOOL EXCL YES YES 0 1000"
} >"$home/file"
qconf -Mc "$home/file"
# shellcheck disable=SC2016
for environment in 'smp $pe_slots' 'mpi $fill_up' 'mpi1 1' 'mpi2 2' 'mpi4 4'; do
  with <"$shared/util/resources/pe/make" >"$home/file" "pe_name ${environment% *}" "allocation_rule ${environment#* }"
  qconf -Ap "$home/file"
done
for node in n1 n2; do
  printf '%s NONE\n' load_scaling user_lists xuser_lists projects xprojects usage_scaling report_variables >"$home/file"
  printf '%s\n' "hostname $node" "complex_values gpu=4,exclusive=true" >>"$home/file"
  qconf -Ae "$home/file"
  SGE_ND=1 on $node sge_execd &
done
qconf -sq | with >"$home/file" "qname all.q" "hostlist n1 n2" "slots 8" "load_thresholds NONE" \
  "pe_list smp mpi mpi1 mpi2 mpi4" "seq_no 1,[n2=2]" "tmpdir $home/n1,[n2=$home/n2]"
qconf -Aq "$home/file"
