AWSTemplateFormatVersion: "2010-09-09"
Description: mi-dask as a multi-node AWS Batch job

Parameters:
  Image:
    Type: String
    Description: The mi-dask image in ECR
  Bucket:
    Type: String
    Description: The bucket for inputs and runs
  TlsSecret:
    Type: String
    Description: The ARN of a Secrets Manager secret whose JSON keys ca and node hold the two PEM files
  Vpc:
    Type: AWS::EC2::VPC::Id
  Subnet:
    Type: AWS::EC2::Subnet::Id
    Description: A private subnet with a NAT gateway

Resources:
  Nodes:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: mi-dask nodes, which accept connections only from each other
      VpcId: {Ref: Vpc}

  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {Ref: Nodes}
      SourceSecurityGroupId: {Ref: Nodes}
      IpProtocol: tcp
      FromPort: 1024
      ToPort: 65535

  InstanceRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns:
        - Fn::Sub: arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role

  InstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [{Ref: InstanceRole}]

  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ecs-tasks.amazonaws.com}}
      ManagedPolicyArns:
        - Fn::Sub: arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy
      Policies:
        - PolicyName: certificates
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: {Ref: TlsSecret}}

  JobRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ecs-tasks.amazonaws.com}}
      Policies:
        - PolicyName: bucket
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["s3:ListBucket", "s3:GetObject"]
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}
                  - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}/*
              - Effect: Allow
                Action: ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}/runs/*

  Compute:
    Type: AWS::Batch::ComputeEnvironment
    Properties:
      Type: MANAGED
      ComputeResources:
        Type: EC2  # multi-node jobs run on neither Spot nor Fargate
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        MinvCpus: 0
        MaxvCpus: 256
        InstanceTypes: [m6i.2xlarge]
        InstanceRole: {"Fn::GetAtt": [InstanceProfile, Arn]}
        SecurityGroupIds: [{Ref: Nodes}]
        Subnets: [{Ref: Subnet}]

  Queue:
    Type: AWS::Batch::JobQueue
    Properties:
      JobQueueName: mi-dask
      Priority: 1
      ComputeEnvironmentOrder:
        - {Order: 1, ComputeEnvironment: {Ref: Compute}}

  Job:
    Type: AWS::Batch::JobDefinition
    Properties:
      JobDefinitionName: mi-dask
      Type: multinode
      RetryStrategy:  # resumes after a lost machine, but not after a failure or a cancel
        Attempts: 3
        EvaluateOnExit:
          - {OnStatusReason: "Host EC2*", Action: RETRY}
          - {OnReason: "*", Action: EXIT}
      NodeProperties:
        NumNodes: 4
        MainNode: 0
        NodeRangeProperties:
          - TargetNodes: "0:"
            Container:
              Image: {Ref: Image}
              User: "1000"
              Command: [batch-node, mi-dask, sr, --patches, "5e6", --out, {"Fn::Sub": "s3://${Bucket}/runs/sr"}]
              JobRoleArn: {"Fn::GetAtt": [JobRole, Arn]}
              ExecutionRoleArn: {"Fn::GetAtt": [ExecutionRole, Arn]}
              ResourceRequirements:
                - {Type: VCPU, Value: "8"}
                - {Type: MEMORY, Value: "28000"}
              Secrets:  # Dask takes a certificate's text in place of its path
                - {Name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ValueFrom: {"Fn::Sub": "${TlsSecret}:ca::"}}
                - {Name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, ValueFrom: {"Fn::Sub": "${TlsSecret}:node::"}}
                - {Name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, ValueFrom: {"Fn::Sub": "${TlsSecret}:node::"}}
                - {Name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, ValueFrom: {"Fn::Sub": "${TlsSecret}:node::"}}
