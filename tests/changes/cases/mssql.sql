--= add_column
ALTER TABLE [dbo].[orders] ADD a nvarchar(max) NULL, b int NOT NULL CONSTRAINT df_b DEFAULT (0) WITH VALUES, c AS (id * 2) PERSISTED
--= drop_column
ALTER TABLE dbo.orders DROP COLUMN a, [b]]c]
--= drop_constraint drop_column
ALTER TABLE dbo.orders DROP CONSTRAINT IF EXISTS df_b, COLUMN b
--= change_type set_not_null
ALTER TABLE dbo.orders ALTER COLUMN note nvarchar(50) NOT NULL
--= set_default
ALTER TABLE dbo.orders ADD CONSTRAINT df_status DEFAULT N'new' FOR status
--= add_constraint
ALTER TABLE dbo.orders WITH NOCHECK ADD CONSTRAINT fk FOREIGN KEY (customer_id) REFERENCES dbo.customers (id) ON DELETE CASCADE
--= add_column drop_table
SET NOCOUNT ON ALTER TABLE dbo.orders ADD a int DROP TABLE dbo.old
--= drop_table
IF OBJECT_ID(N'dbo.old', N'U') IS NOT NULL DROP TABLE dbo.old
--= create_table truncate_table
IF OBJECT_ID('dbo.log') IS NULL BEGIN CREATE TABLE dbo.log (id int) END TRUNCATE TABLE dbo.log
--= add_column
IF NOT EXISTS (SELECT 1 FROM sys.columns WHERE name = 'a') BEGIN ALTER TABLE dbo.orders ADD a int NULL; END
--= rename_column
EXEC sp_rename 'dbo.orders.amount', 'total', 'COLUMN'
--= rename_table
EXECUTE sys.sp_rename @objname = N'[dbo].[orders]', @newname = N'sales'
--= retire_name cutover
BEGIN TRANSACTION; EXEC sp_rename 'dbo.orders', 'old'; EXEC sp_rename 'dbo.next', 'orders'; COMMIT TRANSACTION
--= tune_object
EXEC sp_rename 'dbo.orders.ix', 'ix_id', 'INDEX'; EXEC sp_addextendedproperty 'MS_Description', 'x'; DROP INDEX ix ON dbo.orders
--= rename_table
ALTER SCHEMA archive TRANSFER dbo.orders
--= detach_partition attach_partition
ALTER TABLE dbo.orders SWITCH PARTITION 1 TO dbo.history PARTITION 1
--= overwrite_column
UPDATE o SET o.amount = 0 FROM dbo.orders AS o JOIN dbo.customers c ON c.id = o.customer_id
--= overwrite_rows
WITH twins AS (SELECT ROW_NUMBER() OVER (ORDER BY id) AS n FROM dbo.orders) DELETE FROM twins WHERE n > 1
--= delete_rows
DELETE TOP (100) FROM dbo.orders WHERE id < 5
--=
SELECT * INTO #copy FROM dbo.orders; DELETE FROM #copy; DROP TABLE #copy
--= tune_table
CREATE NONCLUSTERED INDEX ix ON dbo.orders (id DESC) INCLUDE (amount) WITH (ONLINE = ON)
--= replace_view
CREATE OR ALTER VIEW dbo.daily AS SELECT 1 AS n
--= create_object drop_table
CREATE PROCEDURE dbo.purge AS BEGIN DELETE FROM dbo.orders; END
GO
DROP TABLE IF EXISTS dbo.old
--= change_trigger
DISABLE TRIGGER audit ON dbo.orders
--= unknown_statement
EXEC ('DROP TABLE dbo.orders')
