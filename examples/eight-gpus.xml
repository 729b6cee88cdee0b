<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
<object type="Machine" os_index="0" cpuset="0xffffffff,0xffffffff,0xffffffff,0xffffffff" complete_cpuset="0xffffffff,0xffffffff,0xffffffff,0xffffffff" nodeset="0x00000003" complete_nodeset="0x00000003" allowed_cpuset="0xffffffff,0xffffffff,0xffffffff,0xffffffff" allowed_nodeset="0x00000003">
  <object type="Package" os_index="0" cpuset="0xffffffff,0x00000000,0xffffffff" complete_cpuset="0xffffffff,0x00000000,0xffffffff" nodeset="0x00000001" complete_nodeset="0x00000001">
    <object type="NUMANode" os_index="0" local_memory="68719476736" cpuset="0xffffffff,0x00000000,0xffffffff" complete_cpuset="0xffffffff,0x00000000,0xffffffff" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="Core" os_index="0" cpuset="0x00000001,0x00000000,0x00000001" complete_cpuset="0x00000001,0x00000000,0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="64" cpuset="0x00000001,0x00000000,0x00000000" complete_cpuset="0x00000001,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="1" cpuset="0x00000002,0x00000000,0x00000002" complete_cpuset="0x00000002,0x00000000,0x00000002" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="65" cpuset="0x00000002,0x00000000,0x00000000" complete_cpuset="0x00000002,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="2" cpuset="0x00000004,0x00000000,0x00000004" complete_cpuset="0x00000004,0x00000000,0x00000004" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="2" cpuset="0x00000004" complete_cpuset="0x00000004" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="66" cpuset="0x00000004,0x00000000,0x00000000" complete_cpuset="0x00000004,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="3" cpuset="0x00000008,0x00000000,0x00000008" complete_cpuset="0x00000008,0x00000000,0x00000008" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="3" cpuset="0x00000008" complete_cpuset="0x00000008" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="67" cpuset="0x00000008,0x00000000,0x00000000" complete_cpuset="0x00000008,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="4" cpuset="0x00000010,0x00000000,0x00000010" complete_cpuset="0x00000010,0x00000000,0x00000010" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="4" cpuset="0x00000010" complete_cpuset="0x00000010" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="68" cpuset="0x00000010,0x00000000,0x00000000" complete_cpuset="0x00000010,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="5" cpuset="0x00000020,0x00000000,0x00000020" complete_cpuset="0x00000020,0x00000000,0x00000020" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="5" cpuset="0x00000020" complete_cpuset="0x00000020" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="69" cpuset="0x00000020,0x00000000,0x00000000" complete_cpuset="0x00000020,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="6" cpuset="0x00000040,0x00000000,0x00000040" complete_cpuset="0x00000040,0x00000000,0x00000040" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="6" cpuset="0x00000040" complete_cpuset="0x00000040" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="70" cpuset="0x00000040,0x00000000,0x00000000" complete_cpuset="0x00000040,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="7" cpuset="0x00000080,0x00000000,0x00000080" complete_cpuset="0x00000080,0x00000000,0x00000080" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="7" cpuset="0x00000080" complete_cpuset="0x00000080" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="71" cpuset="0x00000080,0x00000000,0x00000000" complete_cpuset="0x00000080,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="8" cpuset="0x00000100,0x00000000,0x00000100" complete_cpuset="0x00000100,0x00000000,0x00000100" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="8" cpuset="0x00000100" complete_cpuset="0x00000100" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="72" cpuset="0x00000100,0x00000000,0x00000000" complete_cpuset="0x00000100,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="9" cpuset="0x00000200,0x00000000,0x00000200" complete_cpuset="0x00000200,0x00000000,0x00000200" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="9" cpuset="0x00000200" complete_cpuset="0x00000200" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="73" cpuset="0x00000200,0x00000000,0x00000000" complete_cpuset="0x00000200,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="10" cpuset="0x00000400,0x00000000,0x00000400" complete_cpuset="0x00000400,0x00000000,0x00000400" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="10" cpuset="0x00000400" complete_cpuset="0x00000400" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="74" cpuset="0x00000400,0x00000000,0x00000000" complete_cpuset="0x00000400,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="11" cpuset="0x00000800,0x00000000,0x00000800" complete_cpuset="0x00000800,0x00000000,0x00000800" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="11" cpuset="0x00000800" complete_cpuset="0x00000800" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="75" cpuset="0x00000800,0x00000000,0x00000000" complete_cpuset="0x00000800,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="12" cpuset="0x00001000,0x00000000,0x00001000" complete_cpuset="0x00001000,0x00000000,0x00001000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="12" cpuset="0x00001000" complete_cpuset="0x00001000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="76" cpuset="0x00001000,0x00000000,0x00000000" complete_cpuset="0x00001000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="13" cpuset="0x00002000,0x00000000,0x00002000" complete_cpuset="0x00002000,0x00000000,0x00002000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="13" cpuset="0x00002000" complete_cpuset="0x00002000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="77" cpuset="0x00002000,0x00000000,0x00000000" complete_cpuset="0x00002000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="14" cpuset="0x00004000,0x00000000,0x00004000" complete_cpuset="0x00004000,0x00000000,0x00004000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="14" cpuset="0x00004000" complete_cpuset="0x00004000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="78" cpuset="0x00004000,0x00000000,0x00000000" complete_cpuset="0x00004000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="15" cpuset="0x00008000,0x00000000,0x00008000" complete_cpuset="0x00008000,0x00000000,0x00008000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="15" cpuset="0x00008000" complete_cpuset="0x00008000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="79" cpuset="0x00008000,0x00000000,0x00000000" complete_cpuset="0x00008000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="16" cpuset="0x00010000,0x00000000,0x00010000" complete_cpuset="0x00010000,0x00000000,0x00010000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="16" cpuset="0x00010000" complete_cpuset="0x00010000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="80" cpuset="0x00010000,0x00000000,0x00000000" complete_cpuset="0x00010000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="17" cpuset="0x00020000,0x00000000,0x00020000" complete_cpuset="0x00020000,0x00000000,0x00020000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="17" cpuset="0x00020000" complete_cpuset="0x00020000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="81" cpuset="0x00020000,0x00000000,0x00000000" complete_cpuset="0x00020000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="18" cpuset="0x00040000,0x00000000,0x00040000" complete_cpuset="0x00040000,0x00000000,0x00040000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="18" cpuset="0x00040000" complete_cpuset="0x00040000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="82" cpuset="0x00040000,0x00000000,0x00000000" complete_cpuset="0x00040000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="19" cpuset="0x00080000,0x00000000,0x00080000" complete_cpuset="0x00080000,0x00000000,0x00080000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="19" cpuset="0x00080000" complete_cpuset="0x00080000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="83" cpuset="0x00080000,0x00000000,0x00000000" complete_cpuset="0x00080000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="20" cpuset="0x00100000,0x00000000,0x00100000" complete_cpuset="0x00100000,0x00000000,0x00100000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="20" cpuset="0x00100000" complete_cpuset="0x00100000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="84" cpuset="0x00100000,0x00000000,0x00000000" complete_cpuset="0x00100000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="21" cpuset="0x00200000,0x00000000,0x00200000" complete_cpuset="0x00200000,0x00000000,0x00200000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="21" cpuset="0x00200000" complete_cpuset="0x00200000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="85" cpuset="0x00200000,0x00000000,0x00000000" complete_cpuset="0x00200000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="22" cpuset="0x00400000,0x00000000,0x00400000" complete_cpuset="0x00400000,0x00000000,0x00400000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="22" cpuset="0x00400000" complete_cpuset="0x00400000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="86" cpuset="0x00400000,0x00000000,0x00000000" complete_cpuset="0x00400000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="23" cpuset="0x00800000,0x00000000,0x00800000" complete_cpuset="0x00800000,0x00000000,0x00800000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="23" cpuset="0x00800000" complete_cpuset="0x00800000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="87" cpuset="0x00800000,0x00000000,0x00000000" complete_cpuset="0x00800000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="24" cpuset="0x01000000,0x00000000,0x01000000" complete_cpuset="0x01000000,0x00000000,0x01000000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="24" cpuset="0x01000000" complete_cpuset="0x01000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="88" cpuset="0x01000000,0x00000000,0x00000000" complete_cpuset="0x01000000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="25" cpuset="0x02000000,0x00000000,0x02000000" complete_cpuset="0x02000000,0x00000000,0x02000000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="25" cpuset="0x02000000" complete_cpuset="0x02000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="89" cpuset="0x02000000,0x00000000,0x00000000" complete_cpuset="0x02000000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="26" cpuset="0x04000000,0x00000000,0x04000000" complete_cpuset="0x04000000,0x00000000,0x04000000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="26" cpuset="0x04000000" complete_cpuset="0x04000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="90" cpuset="0x04000000,0x00000000,0x00000000" complete_cpuset="0x04000000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="27" cpuset="0x08000000,0x00000000,0x08000000" complete_cpuset="0x08000000,0x00000000,0x08000000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="27" cpuset="0x08000000" complete_cpuset="0x08000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="91" cpuset="0x08000000,0x00000000,0x00000000" complete_cpuset="0x08000000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="28" cpuset="0x10000000,0x00000000,0x10000000" complete_cpuset="0x10000000,0x00000000,0x10000000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="28" cpuset="0x10000000" complete_cpuset="0x10000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="92" cpuset="0x10000000,0x00000000,0x00000000" complete_cpuset="0x10000000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="29" cpuset="0x20000000,0x00000000,0x20000000" complete_cpuset="0x20000000,0x00000000,0x20000000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="29" cpuset="0x20000000" complete_cpuset="0x20000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="93" cpuset="0x20000000,0x00000000,0x00000000" complete_cpuset="0x20000000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="30" cpuset="0x40000000,0x00000000,0x40000000" complete_cpuset="0x40000000,0x00000000,0x40000000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="30" cpuset="0x40000000" complete_cpuset="0x40000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="94" cpuset="0x40000000,0x00000000,0x00000000" complete_cpuset="0x40000000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Core" os_index="31" cpuset="0x80000000,0x00000000,0x80000000" complete_cpuset="0x80000000,0x00000000,0x80000000" nodeset="0x00000001" complete_nodeset="0x00000001">
      <object type="PU" os_index="31" cpuset="0x80000000" complete_cpuset="0x80000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
      <object type="PU" os_index="95" cpuset="0x80000000,0x00000000,0x00000000" complete_cpuset="0x80000000,0x00000000,0x00000000" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[11-12]">
      <object type="PCIDev" pci_busid="0000:11:00.0" pci_type="0302 [10de:2330] [0000:0000] 00">
        <info name="PCIDevice" value="NVIDIA H100 80GB HBM3"/>
        <object type="OSDev" name="nvml0" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-00000000-aaaa-bbbb-cccc-000000000000"/>
        </object>
      </object>
      <object type="PCIDev" pci_busid="0000:12:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00">
        <object type="OSDev" name="mlx5_0" osdev_type="3">
          <info name="Port1State" value="4"/>
          <info name="Port1LID" value="0x1"/>
        </object>
      </object>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[15-16]">
      <object type="PCIDev" pci_busid="0000:15:00.0" pci_type="0302 [10de:2330] [0000:0000] 00">
        <info name="PCIDevice" value="NVIDIA H100 80GB HBM3"/>
        <object type="OSDev" name="nvml1" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-00000001-aaaa-bbbb-cccc-000000000000"/>
        </object>
      </object>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[19-1a]">
      <object type="PCIDev" pci_busid="0000:19:00.0" pci_type="0302 [10de:2330] [0000:0000] 00">
        <info name="PCIDevice" value="NVIDIA H100 80GB HBM3"/>
        <object type="OSDev" name="nvml2" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-00000002-aaaa-bbbb-cccc-000000000000"/>
        </object>
      </object>
      <object type="PCIDev" pci_busid="0000:1a:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00">
        <object type="OSDev" name="mlx5_1" osdev_type="3">
          <info name="Port1State" value="4"/>
          <info name="Port1LID" value="0x3"/>
        </object>
      </object>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[1d-1e]">
      <object type="PCIDev" pci_busid="0000:1d:00.0" pci_type="0302 [10de:2330] [0000:0000] 00">
        <info name="PCIDevice" value="NVIDIA H100 80GB HBM3"/>
        <object type="OSDev" name="nvml3" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-00000003-aaaa-bbbb-cccc-000000000000"/>
        </object>
      </object>
    </object>
  </object>
  <object type="Package" os_index="1" cpuset="0xffffffff,0x00000000,0xffffffff,0x00000000" complete_cpuset="0xffffffff,0x00000000,0xffffffff,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
    <object type="NUMANode" os_index="1" local_memory="68719476736" cpuset="0xffffffff,0x00000000,0xffffffff,0x00000000" complete_cpuset="0xffffffff,0x00000000,0xffffffff,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    <object type="Core" os_index="32" cpuset="0x00000001,0x00000000,0x00000001,0x00000000" complete_cpuset="0x00000001,0x00000000,0x00000001,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="32" cpuset="0x00000001,0x00000000" complete_cpuset="0x00000001,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="96" cpuset="0x00000001,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000001,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="33" cpuset="0x00000002,0x00000000,0x00000002,0x00000000" complete_cpuset="0x00000002,0x00000000,0x00000002,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="33" cpuset="0x00000002,0x00000000" complete_cpuset="0x00000002,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="97" cpuset="0x00000002,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000002,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="34" cpuset="0x00000004,0x00000000,0x00000004,0x00000000" complete_cpuset="0x00000004,0x00000000,0x00000004,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="34" cpuset="0x00000004,0x00000000" complete_cpuset="0x00000004,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="98" cpuset="0x00000004,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000004,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="35" cpuset="0x00000008,0x00000000,0x00000008,0x00000000" complete_cpuset="0x00000008,0x00000000,0x00000008,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="35" cpuset="0x00000008,0x00000000" complete_cpuset="0x00000008,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="99" cpuset="0x00000008,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000008,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="36" cpuset="0x00000010,0x00000000,0x00000010,0x00000000" complete_cpuset="0x00000010,0x00000000,0x00000010,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="36" cpuset="0x00000010,0x00000000" complete_cpuset="0x00000010,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="100" cpuset="0x00000010,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000010,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="37" cpuset="0x00000020,0x00000000,0x00000020,0x00000000" complete_cpuset="0x00000020,0x00000000,0x00000020,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="37" cpuset="0x00000020,0x00000000" complete_cpuset="0x00000020,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="101" cpuset="0x00000020,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000020,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="38" cpuset="0x00000040,0x00000000,0x00000040,0x00000000" complete_cpuset="0x00000040,0x00000000,0x00000040,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="38" cpuset="0x00000040,0x00000000" complete_cpuset="0x00000040,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="102" cpuset="0x00000040,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000040,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="39" cpuset="0x00000080,0x00000000,0x00000080,0x00000000" complete_cpuset="0x00000080,0x00000000,0x00000080,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="39" cpuset="0x00000080,0x00000000" complete_cpuset="0x00000080,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="103" cpuset="0x00000080,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000080,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="40" cpuset="0x00000100,0x00000000,0x00000100,0x00000000" complete_cpuset="0x00000100,0x00000000,0x00000100,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="40" cpuset="0x00000100,0x00000000" complete_cpuset="0x00000100,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="104" cpuset="0x00000100,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000100,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="41" cpuset="0x00000200,0x00000000,0x00000200,0x00000000" complete_cpuset="0x00000200,0x00000000,0x00000200,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="41" cpuset="0x00000200,0x00000000" complete_cpuset="0x00000200,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="105" cpuset="0x00000200,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000200,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="42" cpuset="0x00000400,0x00000000,0x00000400,0x00000000" complete_cpuset="0x00000400,0x00000000,0x00000400,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="42" cpuset="0x00000400,0x00000000" complete_cpuset="0x00000400,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="106" cpuset="0x00000400,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000400,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="43" cpuset="0x00000800,0x00000000,0x00000800,0x00000000" complete_cpuset="0x00000800,0x00000000,0x00000800,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="43" cpuset="0x00000800,0x00000000" complete_cpuset="0x00000800,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="107" cpuset="0x00000800,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00000800,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="44" cpuset="0x00001000,0x00000000,0x00001000,0x00000000" complete_cpuset="0x00001000,0x00000000,0x00001000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="44" cpuset="0x00001000,0x00000000" complete_cpuset="0x00001000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="108" cpuset="0x00001000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00001000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="45" cpuset="0x00002000,0x00000000,0x00002000,0x00000000" complete_cpuset="0x00002000,0x00000000,0x00002000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="45" cpuset="0x00002000,0x00000000" complete_cpuset="0x00002000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="109" cpuset="0x00002000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00002000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="46" cpuset="0x00004000,0x00000000,0x00004000,0x00000000" complete_cpuset="0x00004000,0x00000000,0x00004000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="46" cpuset="0x00004000,0x00000000" complete_cpuset="0x00004000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="110" cpuset="0x00004000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00004000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="47" cpuset="0x00008000,0x00000000,0x00008000,0x00000000" complete_cpuset="0x00008000,0x00000000,0x00008000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="47" cpuset="0x00008000,0x00000000" complete_cpuset="0x00008000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="111" cpuset="0x00008000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00008000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="48" cpuset="0x00010000,0x00000000,0x00010000,0x00000000" complete_cpuset="0x00010000,0x00000000,0x00010000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="48" cpuset="0x00010000,0x00000000" complete_cpuset="0x00010000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="112" cpuset="0x00010000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00010000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="49" cpuset="0x00020000,0x00000000,0x00020000,0x00000000" complete_cpuset="0x00020000,0x00000000,0x00020000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="49" cpuset="0x00020000,0x00000000" complete_cpuset="0x00020000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="113" cpuset="0x00020000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00020000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="50" cpuset="0x00040000,0x00000000,0x00040000,0x00000000" complete_cpuset="0x00040000,0x00000000,0x00040000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="50" cpuset="0x00040000,0x00000000" complete_cpuset="0x00040000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="114" cpuset="0x00040000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00040000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="51" cpuset="0x00080000,0x00000000,0x00080000,0x00000000" complete_cpuset="0x00080000,0x00000000,0x00080000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="51" cpuset="0x00080000,0x00000000" complete_cpuset="0x00080000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="115" cpuset="0x00080000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00080000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="52" cpuset="0x00100000,0x00000000,0x00100000,0x00000000" complete_cpuset="0x00100000,0x00000000,0x00100000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="52" cpuset="0x00100000,0x00000000" complete_cpuset="0x00100000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="116" cpuset="0x00100000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00100000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="53" cpuset="0x00200000,0x00000000,0x00200000,0x00000000" complete_cpuset="0x00200000,0x00000000,0x00200000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="53" cpuset="0x00200000,0x00000000" complete_cpuset="0x00200000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="117" cpuset="0x00200000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00200000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="54" cpuset="0x00400000,0x00000000,0x00400000,0x00000000" complete_cpuset="0x00400000,0x00000000,0x00400000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="54" cpuset="0x00400000,0x00000000" complete_cpuset="0x00400000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="118" cpuset="0x00400000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00400000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="55" cpuset="0x00800000,0x00000000,0x00800000,0x00000000" complete_cpuset="0x00800000,0x00000000,0x00800000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="55" cpuset="0x00800000,0x00000000" complete_cpuset="0x00800000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="119" cpuset="0x00800000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x00800000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="56" cpuset="0x01000000,0x00000000,0x01000000,0x00000000" complete_cpuset="0x01000000,0x00000000,0x01000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="56" cpuset="0x01000000,0x00000000" complete_cpuset="0x01000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="120" cpuset="0x01000000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x01000000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="57" cpuset="0x02000000,0x00000000,0x02000000,0x00000000" complete_cpuset="0x02000000,0x00000000,0x02000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="57" cpuset="0x02000000,0x00000000" complete_cpuset="0x02000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="121" cpuset="0x02000000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x02000000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="58" cpuset="0x04000000,0x00000000,0x04000000,0x00000000" complete_cpuset="0x04000000,0x00000000,0x04000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="58" cpuset="0x04000000,0x00000000" complete_cpuset="0x04000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="122" cpuset="0x04000000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x04000000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="59" cpuset="0x08000000,0x00000000,0x08000000,0x00000000" complete_cpuset="0x08000000,0x00000000,0x08000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="59" cpuset="0x08000000,0x00000000" complete_cpuset="0x08000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="123" cpuset="0x08000000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x08000000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="60" cpuset="0x10000000,0x00000000,0x10000000,0x00000000" complete_cpuset="0x10000000,0x00000000,0x10000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="60" cpuset="0x10000000,0x00000000" complete_cpuset="0x10000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="124" cpuset="0x10000000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x10000000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="61" cpuset="0x20000000,0x00000000,0x20000000,0x00000000" complete_cpuset="0x20000000,0x00000000,0x20000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="61" cpuset="0x20000000,0x00000000" complete_cpuset="0x20000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="125" cpuset="0x20000000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x20000000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="62" cpuset="0x40000000,0x00000000,0x40000000,0x00000000" complete_cpuset="0x40000000,0x00000000,0x40000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="62" cpuset="0x40000000,0x00000000" complete_cpuset="0x40000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="126" cpuset="0x40000000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x40000000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Core" os_index="63" cpuset="0x80000000,0x00000000,0x80000000,0x00000000" complete_cpuset="0x80000000,0x00000000,0x80000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002">
      <object type="PU" os_index="63" cpuset="0x80000000,0x00000000" complete_cpuset="0x80000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
      <object type="PU" os_index="127" cpuset="0x80000000,0x00000000,0x00000000,0x00000000" complete_cpuset="0x80000000,0x00000000,0x00000000,0x00000000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[21-22]">
      <object type="PCIDev" pci_busid="0000:21:00.0" pci_type="0302 [10de:2330] [0000:0000] 00">
        <info name="PCIDevice" value="NVIDIA H100 80GB HBM3"/>
        <object type="OSDev" name="nvml4" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-00000004-aaaa-bbbb-cccc-000000000000"/>
        </object>
      </object>
      <object type="PCIDev" pci_busid="0000:22:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00">
        <object type="OSDev" name="mlx5_2" osdev_type="3">
          <info name="Port1State" value="4"/>
          <info name="Port1LID" value="0x5"/>
        </object>
      </object>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[25-26]">
      <object type="PCIDev" pci_busid="0000:25:00.0" pci_type="0302 [10de:2330] [0000:0000] 00">
        <info name="PCIDevice" value="NVIDIA H100 80GB HBM3"/>
        <object type="OSDev" name="nvml5" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-00000005-aaaa-bbbb-cccc-000000000000"/>
        </object>
      </object>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[29-2a]">
      <object type="PCIDev" pci_busid="0000:29:00.0" pci_type="0302 [10de:2330] [0000:0000] 00">
        <info name="PCIDevice" value="NVIDIA H100 80GB HBM3"/>
        <object type="OSDev" name="nvml6" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-00000006-aaaa-bbbb-cccc-000000000000"/>
        </object>
      </object>
      <object type="PCIDev" pci_busid="0000:2a:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00">
        <object type="OSDev" name="mlx5_3" osdev_type="3">
          <info name="Port1State" value="4"/>
          <info name="Port1LID" value="0x7"/>
        </object>
      </object>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[2d-2e]">
      <object type="PCIDev" pci_busid="0000:2d:00.0" pci_type="0302 [10de:2330] [0000:0000] 00">
        <info name="PCIDevice" value="NVIDIA H100 80GB HBM3"/>
        <object type="OSDev" name="nvml7" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-00000007-aaaa-bbbb-cccc-000000000000"/>
        </object>
      </object>
    </object>
  </object>
</object>
</topology>
