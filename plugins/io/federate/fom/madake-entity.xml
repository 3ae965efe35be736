<?xml version="1.0" encoding="UTF-8"?>
<objectModel xmlns="http://standards.ieee.org/IEEE1516-2010">
  <modelIdentification>
    <name>Madake entity</name>
    <type>FOM</type>
    <version>1</version>
    <description>An entity for federations that have no RPR FOM</description>
  </modelIdentification>
  <objects>
    <objectClass>
      <name>HLAobjectRoot</name>
      <objectClass>
        <name>MadakeEntity</name>
        <sharing>PublishSubscribe</sharing>
        <attribute>
          <name>EntityIdentifier</name><dataType>MadakeRprEncoded</dataType>
          <updateType>Conditional</updateType><updateCondition>On change</updateCondition>
          <ownership>NoTransfer</ownership><sharing>PublishSubscribe</sharing>
          <transportation>HLAreliable</transportation><order>Receive</order>
        </attribute>
        <attribute>
          <name>EntityType</name><dataType>MadakeRprEncoded</dataType>
          <updateType>Conditional</updateType><updateCondition>On change</updateCondition>
          <ownership>NoTransfer</ownership><sharing>PublishSubscribe</sharing>
          <transportation>HLAreliable</transportation><order>Receive</order>
        </attribute>
        <attribute>
          <name>ForceIdentifier</name><dataType>MadakeRprEncoded</dataType>
          <updateType>Conditional</updateType><updateCondition>On change</updateCondition>
          <ownership>NoTransfer</ownership><sharing>PublishSubscribe</sharing>
          <transportation>HLAreliable</transportation><order>Receive</order>
        </attribute>
        <attribute>
          <name>Marking</name><dataType>MadakeRprEncoded</dataType>
          <updateType>Conditional</updateType><updateCondition>On change</updateCondition>
          <ownership>NoTransfer</ownership><sharing>PublishSubscribe</sharing>
          <transportation>HLAreliable</transportation><order>Receive</order>
        </attribute>
        <attribute>
          <name>Spatial</name><dataType>MadakeRprEncoded</dataType>
          <updateType>Conditional</updateType><updateCondition>On change</updateCondition>
          <ownership>NoTransfer</ownership><sharing>PublishSubscribe</sharing>
          <transportation>HLAreliable</transportation><order>Receive</order>
        </attribute>
      </objectClass>
    </objectClass>
  </objects>
  <dataTypes>
    <arrayDataTypes>
      <arrayData>
        <name>MadakeRprEncoded</name>
        <dataType>HLAoctet</dataType>
        <cardinality>Dynamic</cardinality>
        <encoding>RPRlengthlessArray</encoding>
        <semantics>The bytes that the attribute of the same name has in a PhysicalEntity of RPR FOM 2</semantics>
      </arrayData>
    </arrayDataTypes>
  </dataTypes>
</objectModel>
